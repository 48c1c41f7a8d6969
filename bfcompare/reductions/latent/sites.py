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
#: Curvature is measured across this share of the spread, in this many directions.
_NEARBY, _DIRECTIONS = 1e-3, 3
#: The first directions are this share of the prior's spread, which may be far too wide.
_FIRST_SHARE = 1e-6
#: Pairs of opposite draws to fit to: as many as this cost buys, within these bounds.
_FITTING_COST, _FEWEST_PAIRS, _MOST_PAIRS = 2e7, 16, 128
#: The shares of a step to try in turn, and the gain in the bound at which steps stop.
_DAMPINGS, _ENOUGH = (0.8, 0.4, 0.1, 0.01), 0.05


@dataclass(frozen=True)
class Summit:
    approximation: Approximation
    point: Array
    height: float
    settled: bool


def laplace(field: Field, outer: Array, start: Array, spread: Array) -> Summit | None:
    """Climb from a column. `spread` has the differences between some draws from the prior."""
    given, rng = field.density.given(outer), np.random.default_rng(0)
    point, (height,), offsets = (
        start,
        field.density(start, given),
        _FIRST_SHARE * spread[:, :_DIRECTIONS],
    )
    found = None
    for _ in range(_NEWTON_STEPS * bool(np.isfinite(height))):
        weights, slopes, centres = _parabolas(field, outer, point, offsets)
        approximation = field.approximation(
            Sites(np.abs(weights), slopes + np.abs(weights) * centres)
        )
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
        offsets = _NEARBY * (gaussians.place(rng.standard_normal((len(point), _DIRECTIONS))) - mode)
    return found


def refitted(approximation: Approximation, outer: Array, steps: int) -> tuple[Approximation, float]:
    """After at most so many steps, with its lower bound on the log integral over the field."""
    field = approximation.field
    pairs = int(np.clip(_FITTING_COST / approximation.slope_cost, _FEWEST_PAIRS, _MOST_PAIRS))
    noise = np.random.default_rng(0).standard_normal((field.size, pairs))

    def bound(trial: Approximation) -> float:
        mean = trial.given(outer).excess(np.hstack([noise, -noise])).mean()
        return mean if np.isfinite(mean) else -np.inf

    best = bound(approximation)
    for _ in range(steps):
        gaussians = approximation.given(outer).gaussians
        mean = gaussians.place(0 * noise[:, :1])
        weights, slopes, centres = _parabolas(field, outer, mean, gaussians.place(noise) - mean)
        wanted, before = Sites(weights.clip(0), slopes + weights.clip(0) * centres), best
        for share in _DAMPINGS:
            trial = field.approximation(approximation.sites.towards(wanted, share))
            if (own := bound(trial)) > best - _ENOUGH:
                approximation, best = trial, own
                break
        if not best > before + _ENOUGH:
            break
    return approximation, best


def _parabolas(
    field: Field, outer: Array, centre: Array, offsets: Array
) -> tuple[Array, Array, Array]:
    """Each predictor's curvature, slope and centre, by least squares on the slopes around a point.

    Opposite offsets cancel the skew. Predictors that move together, as an ordered logit's two do,
    share between them the curvature of their joint move.
    """
    at = field.predictors(
        np.hstack([centre + offsets, centre - offsets]), field.predictors.given(outer)
    )
    _, slopes = field.likelihood.with_gradient(at, field.likelihood.given(outer))
    runs, rises = (np.subtract(*np.hsplit(x, 2)) for x in (at, slopes))
    weights = -(runs * rises).sum(axis=1) / np.square(runs).sum(axis=1)
    known = (
        np.nan_to_num(x, posinf=0, neginf=0)
        for x in (weights, slopes.mean(axis=1), at.mean(axis=1))
    )
    return next(known), next(known), next(known)
