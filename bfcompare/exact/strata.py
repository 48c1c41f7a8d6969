"""Bayes factors of balanced designs with any number of terms, by their strata.

In a balanced design the terms' covariance matrices commute, so one rotation makes them all diagonal
(Nelder, 1965, "The analysis of randomized experiments with orthogonal block structure"). The data
are then a sum of squares for each stratum. Given sigma, terms with no stratum in common are
independent, so one large integral over every g becomes a product of small ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln, logsumexp

from bfcompare.exact.kernels import Array, log_inverse_gamma_of_log
from bfcompare.exact.linear import GPrior

#: Matrices commute, and two variances are the same, to within this share.
_ROUNDING = 1e-8
#: The most points in the grid of one set of linked terms, times those of sigma.
_MOST_POINTS = 2e8
#: The grid of sigma reaches this many of its deviations beyond where it can peak.
_REACH = 7.0


@dataclass(frozen=True)
class Strata:
    #: How much a unit of each term's g adds to the variance, with a row for each stratum.
    loads: Array
    sizes: Array
    squares: Array


def strata_of(blocks: Sequence[Array], effects: Array) -> Strata | None:
    """None unless the design is balanced."""
    mix = np.random.default_rng(0).uniform(1, 2, len(blocks))
    _, axes = np.linalg.eigh(
        sum(c * x @ x.T / np.square(x).sum(1).max() for c, x in zip(mix, blocks, strict=True))
    )
    rotated = [axes.T @ block for block in blocks]
    loads = np.array([np.square(x).sum(axis=1) for x in rotated]).T
    probe = np.random.default_rng(1).standard_normal(len(effects))
    for x, own in zip(rotated, loads.T, strict=True):
        if not np.abs(x @ (x.T @ probe) - own * probe).max() < _ROUNDING * own.max():
            return None
    kinds = np.round(loads / loads.max(axis=0) / _ROUNDING)
    _, first, stratum = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
    return Strata(
        (loads * (kinds > 0))[first],
        np.bincount(stratum),
        np.bincount(stratum, np.square(axes.T @ effects)),
    )


def log_bayes_factor(
    strata: Strata, terms: Sequence[int], df: int, priors: Sequence[tuple[float, float]]
) -> float | None:
    """As `linear.anova`, for these columns of the loads. None if that is too much work."""
    loads, shape, total = (
        strata.loads[:, terms],
        (df + strata.sizes.sum()) / 2,
        df + strata.squares.sum(),
    )
    step, margin = 1.1 / math.sqrt(shape + 2), _REACH / math.sqrt(shape) + _REACH**2 / 2 / shape
    precisions = (
        2 * shape * np.exp(np.arange(-math.log(total) - margin, -math.log(df) + margin, step))
    )
    untouched = df + strata.squares[~loads.any(axis=1)].sum()
    logs = shape * np.log(precisions * total / 2) - gammaln(shape) - precisions * untouched / 2
    count, labels = connected_components(loads.T @ loads > 0)
    for linked in (np.flatnonzero(labels == label) for label in range(count)):
        own = _given_sigma(
            strata,
            loads[:, linked],
            [GPrior.of(*priors[i]) for i in linked.tolist()],
            precisions,
            df,
        )
        if own is None:
            return None
        logs += own
    return float(logsumexp(logs) + math.log(step))


def _given_sigma(
    strata: Strata, loads: Array, priors: Sequence[GPrior], precisions: Array, df: int
) -> Array | None:
    """The log integral over some linked terms' g, at each precision of the noise."""
    used, rows = loads.any(axis=1), int(df + strata.sizes.sum() + 1)
    loads, sizes, squares = loads[used], strata.sizes[used], strata.squares[used]
    log_turn = max(
        math.log((1 + squares.sum() * precisions.max()) / loads[loads > 0].min()),
        *(g.typical for g in priors),
    )
    columns = sizes @ (loads > 0)
    grids = [
        np.arange(g.lowest(n), g.highest(1, log_turn, rows) + g.step(n), g.step(n))
        for g, n in zip(priors, columns, strict=True)
    ]
    if math.prod(map(len, grids)) * max(len(precisions), 10 * len(sizes)) > _MOST_POINTS:
        return None
    offsets = np.array(np.meshgrid(*grids)).reshape(len(grids), -1)
    variances = 1 + loads @ np.exp(offsets + np.array([g.mode for g in priors])[:, None])
    heights = sum(
        log_inverse_gamma_of_log(x, g.shape) + math.log(g.step(n))
        for x, g, n in zip(offsets, priors, columns, strict=True)
    )
    heights, forms = heights - sizes @ np.log(variances) / 2, squares @ (1 / variances) / 2
    return np.array([logsumexp(heights - precision * forms) for precision in precisions])
