"""A Gaussian whose log density is a sum of quadratics in one linear form (Rue and Held, 2005)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bfcompare.model.factors import Array
from bfcompare.reductions.sparse.cholesky import Elimination, Factor
from bfcompare.reductions.sparse.quadratic import Quadratic

#: Particles are factorised in chunks of about this cost, which keeps their arrays near the cache.
_CHUNK_COST, _LARGEST_CHUNK = 3e6, 256


@dataclass(frozen=True)
class Gaussians:
    """One for each particle, or one for them all."""

    factor: Factor
    basis: sparse.csr_array
    #: The mean, as the white noise that would give it.
    centre: Array

    @property
    def log_jacobian(self) -> Array:
        return -self.factor.log_root

    def place(self, noise: Array) -> Array:
        """The mean, plus standard normal noise that has been given the covariance."""
        return self.basis @ self.factor.solve_transposed(self.centre + noise)

    def pull(self, gradient: Array) -> Array:
        """From a gradient at a placed point to the gradient for its noise."""
        return self.factor.solve(self.basis.T @ gradient)


class SparseGaussian:
    """From the factors of a linear form to the Gaussian that they give."""

    def __init__(
        self, elimination: Elimination, basis: sparse.csr_array, quadratics: Sequence[Quadratic]
    ) -> None:
        self.elimination, self._basis, self.size = elimination, basis, elimination.size
        self._parts = [(q, self._slots(q)) for q in quadratics]
        #: Rough nanoseconds for one particle: for each quadratic, and in all.
        self.costs = [q.cost for q in quadratics]
        self.cost = elimination.cost + 2 * elimination.solving_cost + sum(self.costs)
        #: How many particles to take at once.
        self.chunk = int(np.clip(_CHUNK_COST / self.cost, 1, _LARGEST_CHUNK))

    def at(self, factors: Array, shares: Sequence[Array | float] = (1.0,)) -> Gaussians:
        """`shares` has a multiple of each quadratic."""
        slots = self.elimination.slots
        values = np.zeros((slots + self.size, factors.shape[1]))
        for (quadratic, own), share in zip(self._parts, shares, strict=True):
            values[own] += share * quadratic.entries(factors)
        factor = self.elimination.factorise(values[:slots])
        return Gaussians(factor, self._basis, factor.solve(values[slots:]))

    def _slots(self, quadratic: Quadratic) -> Array:
        """The slope is kept after the matrix."""
        is_slope = quadratic.rows == self.size
        rows = np.where(is_slope, quadratic.columns, quadratic.rows)
        in_matrix = self.elimination.slots_of(rows, quadratic.columns)
        return np.where(is_slope, self.elimination.slots + quadratic.columns, in_matrix)
