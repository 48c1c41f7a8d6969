"""Look for modes that tempering passed by.

Tempering keeps a mode only while it holds a fair share of the particles at every temperature. Here
each point climbs on its own, from a start in or around the prior, with no competition.
"""

import numpy as np

from bfcompare.smc.moves import Particles
from bfcompare.smc.sample import Array
from bfcompare.smc.work import Work

_SWEEPS, _MOST_DIMENSIONS = 40, 12


def widened_draws(work: Work, count: int, reach: float, rng: np.random.Generator) -> Array:
    """Draws from the base, half of them pushed outwards by a factor of up to ``exp(reach)``."""
    draws, discrete = work.density.draw(count, rng), work.density.discrete
    centre = np.median(draws, axis=1, keepdims=True)
    points = centre + np.exp(rng.uniform(-reach, reach, count).clip(0)) * (draws - centre)
    points[discrete] = points[discrete].round()
    return points


def hunt(work: Work, rng: np.random.Generator) -> Particles | None:
    """Where the climbers end up; None if there is no need to look, or it would cost too much."""
    count = int(min(1e8 / (_SWEEPS * work.dimension * work.cost), 128))
    if work.density.unimodal or work.dimension > _MOST_DIMENSIONS or count < 16:
        return None
    points = widened_draws(work, count, 1.5, rng)
    base, ratio = work.evaluate(points)
    low, high = np.quantile(points, [0.25, 0.75], axis=1, keepdims=True)
    # Metropolis, with a step of its own for each point and coordinate.
    steps = np.repeat((high - low) / 8, count, axis=1)
    for row in list(range(work.dimension)) * _SWEEPS:
        trial, change = points.copy(), steps[row] * rng.standard_normal(count)
        if work.density.discrete[row]:
            change = np.copysign(np.ceil(abs(change)), change)
        trial[row] += change
        new_base, new_ratio = work.evaluate(trial)
        better = np.log(rng.random(count)) < new_base + new_ratio - base - ratio
        for old, new in ((points[row], trial[row]), (base, new_base), (ratio, new_ratio)):
            np.copyto(old, new, where=better)
        steps[row] *= np.where(better, 1.8, 0.6)
    work.spend(count * work.dimension * _SWEEPS)
    return Particles(points, base, ratio)
