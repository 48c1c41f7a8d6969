"""Checks on an estimate that do not share its blind spots.

The spread between blocks says nothing about regions that no block reached. Pareto k looks for them
in the tail of the weights. A bridge estimate looks from the other side, with tempered particles,
which did not come from the reference.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bfcompare.smc.moves import Particles, enlist
from bfcompare.smc.sample import Array, normalised, resample
from bfcompare.smc.weighing import Plan, Weighing, anneal
from bfcompare.smc.work import Work, is_undefined


def pareto_k(weighing: Weighing) -> float:
    """The tail index of the weights. Above 0.7 their mean converges too slowly to trust."""
    from arviz_stats.base import array_stats  # slow to import

    weights = np.exp(weighing.log_weights.ravel() - weighing.log_z)
    # ArviZ fits the top 3 sqrt(n / r_eff) values, or a fifth of a few. Handing it only the
    # largest, with r_eff to match, gives the same fit without sorting millions.
    count = min(len(weights), 25 * int(np.sqrt(len(weights))))
    largest = np.partition(weights, -count)[-count:]
    if len(np.unique(largest)) < 0.9 * count:
        return 0.0  # ties: the weights are bounded, or nearly all zero, which the error shows
    r_eff = max(count / len(weights), 226 / count)
    return float(array_stats.pareto_khat(largest[None], r_eff=r_eff, tail="right"))


def has_heavy_tail(weighing: Weighing) -> bool:
    """Near-equal weights can have any tail index, so ask also that the largest stands out."""
    excess = np.expm1(weighing.log_weights.max() - weighing.log_z) / weighing.count
    return bool(excess > max(0.25 * weighing.mcse, 5e-4)) and pareto_k(weighing) > 0.7


@dataclass(frozen=True)
class Bridge:
    """A second estimate of log Z, from the weights and from particles drawn some other way."""

    log_z: float
    mcse: float
    #: The share of particles that lie where the reference is too thin for any draw to have landed.
    stray_share: float
    #: Those that lie so far out that they must be in a mode of their own.
    lost: Particles


def bridge(
    weighing: Weighing, particles: Particles, plan: Plan, work: Work, rng: np.random.Generator
) -> Bridge:
    affordable = 512 if plan.moves else max(4096, int(5e6 / work.cost))
    particles = particles[:: max(1, len(particles) // affordable)]
    walkers = enlist(particles, plan.reference, rng)
    _, back = anneal(walkers, np.linspace(1, 0, plan.moves + 2), plan, work, rng)
    credible = _credible(particles, weighing, 5.0)
    stray = credible & (back > weighing.log_weights.max() + 1)
    forward = expit(weighing.log_weights - weighing.log_z).mean(axis=1)
    terms = np.where(credible, expit(weighing.log_z - back), forward.mean())
    backward = np.array([part.mean() for part in np.array_split(terms, 16)])
    log_z = weighing.log_z + np.log(forward.mean() / backward.mean())
    error = np.hypot(_relative_error(forward), _relative_error(backward))
    lost = stray & (back > weighing.log_weights.max() + 6)
    return Bridge(float(log_z), float(error), float(stray.mean()), particles[lost])


def _credible(particles: Particles, weighing: Weighing, margin: float) -> Array:
    """A chain that is stuck on a negligible bump says nothing about the integral."""
    weighty = weighing.kept_log_weights >= np.median(weighing.kept_log_weights)
    lowest = (weighing.kept.log_base + weighing.kept.log_ratio)[weighty].min()
    return particles.log_base + particles.log_ratio > lowest - margin


def overlooked(
    climbers: Particles, weighing: Weighing, plan: Plan, rng: np.random.Generator
) -> Particles:
    """The points that have a fair density, and a weight that no draw came near."""
    climbers = climbers[_credible(climbers, weighing, 8.0)]
    if plan.moves or not len(climbers):
        return climbers[:0]
    log_weights = enlist(climbers, plan.reference, rng).log_weights()
    return climbers[log_weights > weighing.log_weights.max() + 6]


def misses_mass(weighing: Weighing, second: Bridge) -> bool:
    """Only a higher second estimate counts: a lower one means that the particles were poor."""
    higher = second.log_z - weighing.log_z > 4 * second.mcse + 0.1
    return higher or second.stray_share > 0.004 + weighing.mcse


def _relative_error(means: Array) -> float:
    return float(means.std(ddof=1) / np.sqrt(len(means)) / means.mean())


def undefined_share(weighing: Weighing, work: Work, rng: np.random.Generator) -> float:
    """The share of steps, from draws and of their own spread, that run into an undefined density.

    Only a wall that is reached while the density is still fair counts: mass may lie behind it.
    """
    if not work.met_undefined:
        return 0.0
    picked = resample(normalised(weighing.kept_log_weights), 512, rng)
    start, a, b = (weighing.kept.points[:, rng.permutation(picked)] for _ in range(3))
    end = start + np.where(work.density.discrete[:, None], 0, a - b)
    pieces = [end[:, piece] for piece in work.pieces(end.shape[1])]
    blocked = np.hstack(list(work.map(lambda x: is_undefined(*work.density(x)), pieces)))
    if not blocked.any():
        return 0.0
    start, end = start[:, blocked], end[:, blocked]
    for _ in range(12):
        middle = (start + end) / 2
        beyond = is_undefined(*work.density(middle))
        start, end = np.where(beyond, start, middle), np.where(beyond, middle, end)
    at_the_wall = Particles(start, *work.evaluate(start))
    return float(_credible(at_the_wall, weighing, 0.0).sum() / len(blocked))
