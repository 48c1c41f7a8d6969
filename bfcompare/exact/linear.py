"""Bayes factors of normal linear models against the intercept alone, under g-priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bfcompare.exact.priors import log_inverse_gamma_of_log

Array = NDArray[Any]

#: Quadrature over the g of each ANOVA term gives up beyond this many arithmetic operations.
_MOST_WORK = 3e10


def fixed_g(unexplained: Array, rows: int, columns: Array, log_g: Array | float) -> Array:
    """For slopes with covariance ``g sigma^2 inv(X'X)``. `unexplained` is one minus R squared."""
    left = np.logaddexp(0, log_g + np.log(unexplained))
    return (rows - 1 - columns) / 2 * np.logaddexp(0, log_g) - (rows - 1) / 2 * left


def mixed_g(unexplained: Array, rows: int, columns: Array, shape: float, scale: float) -> Array:
    """As `fixed_g`, averaged over ``g ~ InverseGamma(shape, scale)``, for many models at once."""

    def log_f(log_g: Array) -> Array:
        prior = log_inverse_gamma_of_log(log_g, shape, scale)
        return fixed_g(unexplained[:, None], rows, columns[:, None], log_g) + prior

    # The likelihood peaks near g = F, and can be flat all the way there from the prior's mode.
    f = (1 - unexplained) / unexplained * (rows - 1 - columns) / np.maximum(columns, 1)
    low = np.log(scale / (shape + columns / 2)) - 4
    high = np.log(np.maximum(f, scale / shape)) + 3 + 20 / (shape + columns / 2)
    step = 0.7 / np.sqrt(1 + shape + columns.max() / 2)
    grid = np.linspace(low, high, int((high - low).max() / step) + 2, axis=1)
    values = log_f(grid)
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).sum(axis=1) * (grid[:, 1] - grid[:, 0]))


def anova(
    blocks: Sequence[Array], effects: Array, df: int, priors: Sequence[tuple[float, float]]
) -> float | None:
    """For effects ``sum(block @ b)``, each ``b ~ Normal(0, g)`` with its own inverse gamma g.

    `effects` are in units of the residual deviation, which has `df` degrees of freedom. Returns
    None if there are too many terms.
    """
    design = np.hstack(blocks)
    sizes = np.array([block.shape[1] for block in blocks])
    gram, cross, total = design.T @ design, design.T @ effects, df + effects @ effects
    # The last pivot of this bordered matrix is the sum of squares that is left unexplained.
    bordered = np.block([[gram, cross[:, None]], [cross, total]])
    diagonal, (shapes, scales) = np.arange(len(gram)), np.array(priors).T

    def log_f(log_g: Array) -> Array:
        matrices = np.repeat(bordered[None], len(log_g), axis=0)
        ridge = np.repeat(np.exp(-log_g), sizes, axis=1) + 1e-13 * np.diag(gram)
        matrices[:, diagonal, diagonal] += ridge
        pivots = np.log(np.diagonal(np.linalg.cholesky(matrices), axis1=1, axis2=2))
        fit = (df + len(effects)) * (pivots[:, -1] - np.log(total) / 2)
        prior = log_inverse_gamma_of_log(log_g, shapes, scales).sum(axis=1)
        return prior - log_g @ sizes / 2 - pivots[:, :-1].sum(axis=1) - fit

    centre, trials = np.log(scales / shapes), np.linspace(-8, 16, 97)
    for term in [*range(len(blocks))] * 2:
        candidates = np.tile(centre, (len(trials), 1))
        candidates[:, term] = np.log(scales / shapes)[term] + trials
        centre = candidates[log_f(candidates).argmax()]

    # The trapezoid rule on a map that follows log g: a sharp left edge and a long right tail.
    widths = np.sqrt(2 / (2 * shapes + sizes))
    previous = np.inf
    for count in (9, 17, 33, 65):
        if count ** len(blocks) * (len(gram) ** 3 / 3 + 40 * len(gram) ** 2) > _MOST_WORK:
            break
        steps = np.linspace(-4.6, 5.6, count)
        offsets, slopes = steps + np.expm1(0.55 * steps), 1 + 0.55 * np.exp(0.55 * steps)
        indices = np.indices([count] * len(blocks)).reshape(len(blocks), -1).T
        parts = np.array_split(indices, 1 + len(indices) * bordered.size // 1_000_000)
        values = [
            log_f(centre + widths * offsets[i]) + np.log(slopes)[i].sum(axis=1) for i in parts
        ]
        value = logsumexp(np.concatenate(values)) + np.log(widths * (steps[1] - steps[0])).sum()
        if abs(value - previous) < 5e-3:  # halving the step squares the error
            return float(value)
        previous = value
    return None


def unexplained_by_subset(
    root: Array, effects: Array, df: int, owners: Array, masks: Array
) -> Array:
    """One minus R squared for many subsets of terms, given as sorted bit masks.

    Term i owns the columns of `root` where ``owners == i``. Subsets that agree on the first terms
    share the cross-products of the remaining columns with those terms regressed out, so as the
    subsets multiply their matrices shrink.
    """
    bordered = np.column_stack([root, effects])
    products, prefixes = (bordered.T @ bordered)[None], np.zeros(1, dtype=np.int64)
    for term, width in enumerate(np.bincount(owners)):
        longer = np.unique(masks & (2 << term) - 1)
        without, having = np.split(longer, [longer.searchsorted(1 << term)])
        added = products[prefixes.searchsorted(having - (1 << term))]
        for _ in range(width):
            added = added[:, 1:, 1:] - added[:, 1:, :1] * (added[:, :1, 1:] / added[:, :1, :1])
        products = np.concatenate([products[prefixes.searchsorted(without), width:, width:], added])
        prefixes = longer
    return (df + products[:, 0, 0].clip(0)) / (df + effects @ effects)
