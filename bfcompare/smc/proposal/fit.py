"""The proposal distribution: a Gaussian mixture in warped coordinates.

Importance sampling needs a density that is close to the posterior, easy to draw from and known
exactly. Invertible warps first remove what Gaussians fit badly: integers, funnels and skew. A
mixture then fits what is left. A draw is a draw from the mixture with the warps undone, and its
density is the mixture's times the warps' Jacobian.
"""

from dataclasses import dataclass, replace

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.proposal.clustering import fit_mixture
from bfcompare.smc.proposal.mixture import Mixture
from bfcompare.smc.proposal.warps import Warp
from bfcompare.smc.proposal.warps.bend import fit_bend
from bfcompare.smc.proposal.warps.lattice import Lattice, fit_lattice
from bfcompare.smc.proposal.warps.standardise import Standardise, fit_standardise
from bfcompare.smc.proposal.warps.stretch import fit_stretch
from bfcompare.smc.sample import Array, Sample
from bfcompare.smc.work import Work


@dataclass(frozen=True)
class Proposal:
    """Warps, in the order that takes a point to the mixture's latent coordinates."""

    warps: tuple[Warp, ...]
    mixture: Mixture

    def encode(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The points in the mixture's coordinates, and the log Jacobian of that map."""
        total = np.zeros(points.shape[1])
        for warp in self.warps:
            points, log_jacobian = warp.forward(points, rng)
            total += log_jacobian
        return points, total

    def decode(self, latent: Array) -> tuple[Array, Array]:
        """The inverse of `encode`, with the same log Jacobian."""
        total = np.zeros(latent.shape[1])
        for warp in reversed(self.warps):
            latent, log_jacobian = warp.backward(latent)
            total += log_jacobian
        return latent, total

    def widened(self) -> "Proposal":
        """The same, with every component a little wider."""
        dimension = max(self.mixture.dimension, tuning.LEAST_WIDENING_DIMENSION)
        return self.scaled(1 + tuning.WIDENING / np.sqrt(dimension))

    def scaled(self, factor: float) -> "Proposal":
        return replace(self, mixture=replace(self.mixture, factors=factor * self.mixture.factors))

    @property
    def is_plain(self) -> bool:
        """Whether it has nothing that only a flexible fit could give it."""
        plain_warps = all(isinstance(warp, Standardise | Lattice) for warp in self.warps)
        return plain_warps and len(self.mixture.weights) == 1


def fit_proposal(
    sample: Sample, work: Work, rng: np.random.Generator, *, flexible: bool
) -> Proposal:
    """A heavy-tailed Gaussian or, if `flexible`, as many warps and components as help."""
    warps: list[Warp] = []
    discrete = work.density.discrete
    sample = sample.condensed(rng)

    def apply(warp: Warp | None) -> None:
        nonlocal sample
        if warp:
            warps.append(warp)
            sample = _warped(sample, warp, work, rng)

    def subsample() -> Sample:
        count = tuning.WARP_POINTS + tuning.WARP_POINTS_PER_DIMENSION * work.dimension
        return sample.thinned(count, rng)

    apply(fit_lattice(sample, discrete))
    if flexible:
        apply(fit_stretch(subsample()))
    apply(fit_standardise(sample))
    if flexible:
        apply(fit_bend(subsample(), discrete, work.map))
    return Proposal(tuple(warps), fit_mixture(sample, rng, split=flexible))


def _warped(sample: Sample, warp: Warp, work: Work, rng: np.random.Generator) -> Sample:
    if isinstance(warp, Lattice):  # it draws random numbers, so threads would change the result
        return sample.moved_to(warp.forward(sample.points, rng)[0])
    moved = np.empty_like(sample.points)

    def move(piece: slice) -> None:
        moved[:, piece] = warp.forward(sample.points[:, piece], rng)[0]

    list(work.map(move, sample.pieces()))
    return sample.moved_to(moved)
