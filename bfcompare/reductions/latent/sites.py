"""Fit a field's sites at one value of the other parameters.

Newton's method first finds the mode, which gives Laplace's approximation. A skewed likelihood has
its mass to one side of that, so each parabola is then fitted to the slopes at draws from the
approximation itself. That is a natural-gradient step on the evidence lower bound (Khan and Lin,
2017), and it leaves a fraction of the variance in the weights.

References
----------
Khan, M. E. and Lin, W. (2017). Conjugate-computation variational inference: converting variational
inference in non-conjugate models to inferences in conjugate models. AISTATS, PMLR 54, 878-887.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bfcompare.model.factors import Array
from bfcompare.reductions.latent.field import Approximation, Field, Sites

#: The most Newton steps, the gain at which they stop, and the multiples of each that are tried.
_NEWTON_STEPS, _TOLERANCE, _LENGTHS = (
    40,
    0.01,
    4.0 ** np.array([-5, -3, -2, -1, -0.5, 0, 0.5, 1, 2]),
)
#: Curvature is measured across this share of the spread, in this many more directions than
#: twice the size of a site.
_NEARBY, _SPARE_DIRECTIONS = 1e-3, 1
#: Predictors are taken to move as one if less than this share of their spread sets them apart.
_TOGETHER = 1e-8
#: The first directions are this share of the prior's spread, which may be far too wide.
_FIRST_SHARE = 1e-6
#: Pairs of opposite draws to fit to: as many as this cost buys, within these bounds.
_FITTING_COST, _FEWEST_PAIRS, _MOST_PAIRS = 2e7, 16, 256
#: The shares of a step to try in turn, and the gain in the bound at which steps stop.
_DAMPINGS, _ENOUGH = (0.8, 0.4, 0.1, 0.01), 0.05


@dataclass(frozen=True)
class Summit:
    approximation: Approximation
    point: Array
    height: float
    settled: bool


def laplace(field: Field, outer: Array, start: Array, prior: Array) -> Summit | None:
    """Climb from a column. `prior` has some draws of the field, which give its first units."""
    given, rng = field.density.given(outer), np.random.default_rng(0)
    directions = _SPARE_DIRECTIONS + 2 * field.sets[-1].shape[1]
    point, (height,) = start, field.density(start, given)
    found, offsets = None, _FIRST_SHARE * np.diff(prior[:, : directions + 1], axis=1)
    for _ in range(_NEWTON_STEPS * bool(np.isfinite(height))):
        approximation = field.approximation(_fitted_sites(field, outer, point, offsets, np.abs))
        gaussians = approximation.given(outer).gaussians
        if not np.isfinite(gaussians.log_jacobian + gaussians.centre.sum()).all():
            break
        mode = gaussians.place(np.zeros_like(point))
        trials = point + _LENGTHS * (mode - point)
        heights = np.nan_to_num(field.density(trials, given), nan=-np.inf, posinf=-np.inf)
        if (gain := heights.max() - height) > 0:
            point, height = trials[:, [heights.argmax()]], heights.max()
        found = Summit(approximation, point, height, settled=gain < _TOLERANCE)
        if found.settled:
            break
        offsets = _NEARBY * (gaussians.place(rng.standard_normal((len(point), directions))) - mode)
    return found


def refitted(
    approximation: Approximation, outer: Array, steps: int, effort: int = 1
) -> tuple[Approximation, float]:
    """After at most so many steps, with its lower bound on the log integral over the field."""
    field = approximation.field
    pairs = int(
        np.clip(effort * _FITTING_COST / approximation.slope_cost, _FEWEST_PAIRS, _MOST_PAIRS)
    )
    noise = np.random.default_rng(0).standard_normal((field.size, pairs))

    def bound(trial: Approximation) -> float:
        mean = trial.given(outer).excess(np.hstack([noise, -noise])).mean()
        return mean if np.isfinite(mean) else -np.inf

    best = bound(approximation)
    for _ in range(steps):
        gaussians = approximation.given(outer).gaussians
        mean = gaussians.place(0 * noise[:, :1])
        offsets, before = gaussians.place(noise) - mean, best
        wanted = _fitted_sites(field, outer, mean, offsets, lambda x: x.clip(0))
        for share in _DAMPINGS:
            trial = field.approximation(approximation.sites.towards(wanted, share))
            if (own := bound(trial)) > best - _ENOUGH:
                approximation, best = trial, own
                break
        if not best > before + _ENOUGH:
            break
    return approximation, best


def _fitted_sites(
    field: Field, outer: Array, centre: Array, offsets: Array, positive: Callable[[Array], Array]
) -> Sites:
    """By least squares on the slopes around a point. Opposite offsets cancel the skew."""
    at = field.predictors(
        np.hstack([centre + offsets, centre - offsets]), field.predictors.given(outer)
    )
    _, slopes = field.likelihood.with_gradient(at, field.likelihood.given(outer))
    at, slopes = (np.nan_to_num(x, posinf=0, neginf=0) for x in (at, slopes))
    runs, rises = (np.subtract(*np.hsplit(x, 2)) for x in (at, slopes))
    weights = field.block_diagonal([_curvatures(runs[x], rises[x], positive) for x in field.sets])
    return Sites(weights, slopes.mean(axis=1) + weights @ at.mean(axis=1))


def _curvatures(runs: Array, rises: Array, positive: Callable[[Array], Array]) -> Array:
    """From tables with axes (site, predictor, offset), with each principal curvature `positive`."""
    units = np.sqrt(np.square(runs).sum(axis=2, keepdims=True))
    units[~(units > 0)] = 1
    runs, rises = runs / units, np.nan_to_num(rises * units, posinf=0, neginf=0)
    if runs.shape[1] == 1:  # most are, and this is many times quicker
        return positive(-(runs * rises).sum(axis=2, keepdims=True)) / units**2
    inverse = np.linalg.pinv(gram := runs @ runs.mT, rtol=_TOGETHER, hermitian=True)
    fitted = -gram @ inverse @ (rises @ runs.mT) @ inverse
    values, axes = np.linalg.eigh((fitted + fitted.mT) / 2)
    return (axes * positive(values)[:, None]) @ axes.mT / units / units.mT
