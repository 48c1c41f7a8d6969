"""Annealed importance sampling (Neal, 2001) with Hamiltonian moves, given a few other coordinates.

A draw takes the few *outer* coordinates, such as scales, from a fitted proposal, and the many inner
ones from a Gaussian that depends on them. The inner ones then move through a fixed schedule of
densities from that Gaussian to the target. The mean weight is unbiased however poor the Gaussian
is, so the approximation costs time and never accuracy. The variance of the log weights falls about
as the inverse of the number of moves.

References
----------
Neal, R. M. (2001). Annealed importance sampling. Statistics and Computing, 11(2), 125-139.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.hamiltonian.moves import (
    Whitened,
    chains_at,
    hamiltonian_move,
    log_standard_normal,
)
from bfcompare.smc.kernels import Particles, joined
from bfcompare.smc.proposal.fit import Proposal
from bfcompare.smc.rqmc import even_noise
from bfcompare.smc.sample import Array


class Latents(Protocol):
    """The inner coordinates of a density, whitened given the outer ones."""

    @property
    def outer(self) -> Array:
        """Which coordinates are outer."""

    @property
    def cost(self) -> float:
        """Rough nanoseconds to whiten and evaluate one particle."""

    @property
    def slope_cost(self) -> float:
        """The same for each gradient after that."""

    @property
    def chunk(self) -> int:
        """How many particles to move together."""

    def given(self, outer: Array) -> Whitened: ...


@dataclass(frozen=True)
class Annealer:
    latents: Latents
    #: For the outer coordinates, if there are any.
    proposal: Proposal | None
    moves: int = 0
    step: float = tuning.FIRST_ANGLE

    @property
    def leaps(self) -> int:
        return min(math.ceil(tuning.TRAJECTORY / self.step), tuning.MOST_LEAPS)

    @property
    def gradients(self) -> int:
        return self.moves * self.leaps + bool(self.moves)

    @property
    def cost(self) -> float:
        return self.latents.cost + self.gradients * self.latents.slope_cost

    @property
    def powers(self) -> Array:
        """Closer together at the ends, where one density's tail is the other's bulk."""
        even = np.linspace(0, 1, self.moves + 2)
        return even - tuning.SCHEDULE_BEND * np.sin(2 * np.pi * even) / (2 * np.pi)

    def outer_draws(self, blocks: int, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """With the proposal's log density at each."""
        if not self.proposal:
            return np.empty((0, blocks * size)), np.zeros(blocks * size)
        mixture = self.proposal.mixture
        latent, distances = mixture.draw(*even_noise(blocks, size, mixture.dimension, rng))
        points, log_jacobian = self.proposal.decode(latent)
        return points, mixture.evaluate(latent, distances)[0] + log_jacobian

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal(((~self.latents.outer).sum(), count))

    def weighted_draws(
        self, blocks: int, size: int, rng: np.random.Generator
    ) -> tuple[Particles, Array]:
        outer, log_proposal = self.outer_draws(blocks, size, rng)
        parts, log_weights = [], []
        for own in np.array_split(outer, math.ceil(blocks * size / self.latents.chunk), axis=1):
            target = self.latents.given(own)
            noise, excess, logs = self.anneal(
                self.noise(own.shape[1], rng), target, self.powers, rng
            )
            parts.append(Particles(target.points(noise), log_standard_normal(noise), excess))
            log_weights.append(logs)
        return joined(parts), np.nan_to_num(
            np.hstack(log_weights) - log_proposal, nan=-np.inf, posinf=-np.inf, neginf=-np.inf
        )

    def anneal(
        self, noise: Array, target: Whitened, powers: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """The noise and its excess at the end, and its log weight. Powers may run backwards."""
        if not self.moves:
            return noise, (excess := target.excess(noise)), excess
        chains, rises = chains_at(noise, target), np.abs(np.diff(powers))
        log_weights = rises[0] * chains.excess
        for power, rise in zip(powers[1:-1], rises[1:], strict=True):
            chains, _ = hamiltonian_move(chains, target, power, self.step, self.leaps, rng)
            log_weights += rise * chains.excess
        return chains.noise, chains.excess, log_weights
