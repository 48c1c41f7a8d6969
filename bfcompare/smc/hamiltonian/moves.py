"""Hamiltonian moves, in coordinates in which the target is close to a standard normal.

The target is that normal times ``exp(power * excess)``. The normal's own dynamics are a rotation,
which is exact, so only the excess causes rejections and the step need not shrink with the dimension
(Shahbaba and others, 2014). Each move has a Metropolis test, so it leaves the target as it is.

References
----------
Shahbaba, B., Lan, S., Johnson, W. O. and Neal, R. M. (2014). Split Hamiltonian Monte Carlo.
Statistics and Computing, 24(3), 339-349.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.sample import Array


class Whitened(Protocol):
    """A density for each column of noise, or one for them all."""

    def excess(self, noise: Array) -> Array:
        """The log of the density over that of the standard normal."""

    def with_slope(self, noise: Array) -> tuple[Array, Array]:
        """The excess, and its gradient."""

    def points(self, noise: Array) -> Array:
        """In the density's own coordinates."""


@dataclass(frozen=True)
class Chains:
    noise: Array
    excess: Array
    slope: Array


def chains_at(noise: Array, target: Whitened) -> Chains:
    """Where the density or its gradient is undefined, the density counts as zero."""
    excess, slope = target.with_slope(noise)
    if not (usable := np.isfinite(excess + slope.sum(axis=0))).all():
        excess, slope = np.where(excess < np.inf, excess, -np.inf), np.where(usable, slope, 0)
    return Chains(noise, excess, slope)


def hamiltonian_move(
    chains: Chains,
    target: Whitened,
    power: float,
    step: Array | float,
    leaps: int,
    rng: np.random.Generator,
) -> tuple[Chains, Array]:
    """The chains after one move each, and the chance that each had of being accepted."""
    # Some short steps let a chain into, and out of, a region that is stiffer than the rest.
    angles = step * tuning.STEP_JITTER ** -(rng.random(len(chains.excess)) ** 3)
    cosines, sines, kicks = np.cos(angles), np.sin(angles), power * angles / 2
    momentum, new = rng.standard_normal(chains.noise.shape), chains
    before = power * chains.excess - half_squares(chains.noise) - half_squares(momentum)
    for leap in range(leaps):
        momentum += (2 * kicks if leap else kicks) * new.slope
        noise = cosines * new.noise + sines * momentum
        momentum *= cosines
        momentum -= sines * new.noise
        new = chains_at(noise, target)
    momentum += kicks * new.slope
    after = power * new.excess - half_squares(new.noise) - half_squares(momentum)
    chances = np.nan_to_num(np.exp(np.minimum(after - before, 0)))
    rejected = rng.random(len(chances)) >= chances
    for own, old in zip(vars(new).values(), vars(chains).values(), strict=True):
        own[..., rejected] = old[..., rejected]
    return new, chances


def half_squares(table: Array) -> Array:
    return np.einsum("dn,dn->n", table, table) / 2


def log_standard_normal(noise: Array) -> Array:
    return -half_squares(noise) - len(noise) / 2 * np.log(2 * np.pi)
