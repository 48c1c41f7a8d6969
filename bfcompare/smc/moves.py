"""Metropolis moves that leave the reference unchanged, so that only its misfit is ever rejected.

A particle either jumps to a fresh draw from the reference, which crosses between modes, or takes a
preconditioned Crank-Nicolson step within its own component, which works in any dimension.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from bfcompare.smc.reference import Reference
from bfcompare.smc.sample import Array
from bfcompare.smc.work import Work


@dataclass(frozen=True)
class Particles:
    points: Array
    log_base: Array
    log_ratio: Array

    def __len__(self) -> int:
        return len(self.log_base)

    def __getitem__(self, index: Array | slice) -> "Particles":
        return Particles(self.points[:, index], self.log_base[index], self.log_ratio[index])


def joined(parts: Sequence[Particles]) -> Particles:
    return Particles(*(np.hstack([getattr(p, f.name) for p in parts]) for f in fields(Particles)))


@dataclass(frozen=True)
class Walkers:
    """Particles, with what a reference says about them."""

    points: Array
    log_base: Array
    log_ratio: Array
    latent: Array
    log_reference: Array
    label_odds: Array

    @property
    def particles(self) -> Particles:
        return Particles(self.points, self.log_base, self.log_ratio)

    def log_weights(self, temperature: float = 1.0) -> Array:
        """The log of the tempered density over the reference."""
        weights = self.log_base + temperature * self.log_ratio - self.log_reference
        return np.where(np.isfinite(weights), weights, -np.inf)


def enlist(particles: Particles, reference: Reference, rng: np.random.Generator) -> Walkers:
    latent, log_jacobian = reference.encode(particles.points, rng)
    log_density, odds = reference.mixture.evaluate(latent)
    known = particles.points, particles.log_base, particles.log_ratio
    return Walkers(*known, latent, log_density + log_jacobian, odds)


def walkers_at(
    latent: Array, reference: Reference, work: Work, distances: Array | None = None
) -> Walkers:
    points, log_jacobian = reference.decode(latent)
    log_density, odds = reference.mixture.evaluate(latent, distances)
    return Walkers(points, *work.evaluate(points), latent, log_density + log_jacobian, odds)


def move(
    walkers: Walkers,
    log_weights: Callable[[Walkers], Array],
    step: float,
    reference: Reference,
    work: Work,
    rng: np.random.Generator,
) -> tuple[Walkers, Array, Array]:
    """One move on the target ``reference * exp(log_weights)``, with a step between 0 and 1.

    Also returns which particles jumped or tried to, and which were accepted.
    """
    mixture, count = reference.mixture, len(walkers.log_base)
    coin, selector, threshold = rng.random((3, count))
    jumps = coin < max(0.1, step**2)
    odds = walkers.label_odds.cumsum(axis=0)
    own = (odds[:-1] < selector * odds[-1]).sum(axis=0)
    labels = np.where(jumps, mixture.label(selector), own)
    steps = np.where(jumps, 1.0, step)
    latent = mixture.place(labels, steps * rng.standard_normal(walkers.latent.shape))
    latent += np.sqrt(1 - steps**2) * (walkers.latent - mixture.centres(labels))
    proposed = walkers_at(latent, reference, work)
    accepted = np.log(threshold) < log_weights(proposed) - log_weights(walkers)
    for new, old in zip(vars(proposed).values(), vars(walkers).values(), strict=True):
        np.copyto(new, old, where=~accepted)
    return proposed, jumps, accepted
