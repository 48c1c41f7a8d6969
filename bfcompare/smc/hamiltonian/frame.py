"""A Gaussian over many coordinates, fitted to draws and to the gradients at them.

Its covariance is diagonal, apart from some directions that are longer or shorter. The fit minimises
the Fisher divergence, which makes the draws and the gradients equally spread along each direction,
as nutpie's warm-up does. That is exact for a Gaussian target, so it needs far fewer
draws than a sample covariance would.
"""

from dataclasses import dataclass, replace

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.hamiltonian.moves import log_standard_normal
from bfcompare.smc.sample import Array
from bfcompare.smc.work import Density

#: Added to a standardised variance, so that a direction in which no draw moved is left as it is.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Frame:
    """A density in the units of a Gaussian. It has no outer coordinates, so is its own `Latents`."""

    density: Density
    #: Columns.
    mean: Array
    scales: Array
    #: Orthonormal columns, and a column of how much each is stretched.
    axes: Array
    stretches: Array

    @property
    def outer(self) -> Array:
        return np.zeros(len(self.mean), dtype=bool)

    @property
    def cost(self) -> float:
        return (
            self.density.cost
            + tuning.MOVE_COST * len(self.mean)
            + tuning.AXIS_COST * self.axes.size
        )

    @property
    def slope_cost(self) -> float:
        return (
            self.cost
            + (tuning.GRADIENT_COST - 1) * self.density.cost
            + tuning.AXIS_COST * self.axes.size
        )

    @property
    def chunk(self) -> int:
        return max(tuning.TRIAL_CHAINS, tuning.MOVED_NUMBERS // len(self.mean))

    def given(self, outer: Array) -> "Frame":
        return self

    def points(self, noise: Array) -> Array:
        return self.mean + self.scales * self._stretched(noise, self.stretches)

    def noise(self, points: Array) -> Array:
        return self._stretched((points - self.mean) / self.scales, 1 / self.stretches)

    def excess(self, noise: Array) -> Array:
        return np.add(*self.density(self.points(noise))) + self._log_offset(noise)

    def with_slope(self, noise: Array) -> tuple[Array, Array]:
        heights, gradient = self.density.with_gradient(self.points(noise))
        return heights + self._log_offset(noise), self._stretched(
            self.scales * gradient, self.stretches
        ) + noise

    def heights_and_gradient(
        self, noise: Array, excess: Array, slope: Array
    ) -> tuple[Array, Array]:
        """The inverse of `with_slope`."""
        return excess - self._log_offset(noise), self._stretched(
            slope - noise, 1 / self.stretches
        ) / self.scales

    def _log_offset(self, noise: Array) -> Array:
        return np.log(self.scales).sum() + np.log(self.stretches).sum() - log_standard_normal(noise)

    def _stretched(self, table: Array, stretches: Array) -> Array:
        return (
            table + self.axes @ ((stretches - 1) * (self.axes.T @ table))
            if stretches.size
            else table
        )


def diagonal_frame(density: Density, mean: Array, scales: Array) -> Frame:
    return Frame(density, mean, scales, np.empty((len(mean), 0)), np.empty((0, 1)))


def refitted_frame(old: Frame, points: Array, gradients: Array, rng: np.random.Generator) -> Frame:
    mean, pull = points.mean(axis=1, keepdims=True), gradients.mean(axis=1, keepdims=True)
    scales = np.sqrt(points.std(axis=1, keepdims=True) / gradients.std(axis=1, keepdims=True))
    scales = np.where(np.isfinite(scales) & (scales > 0), scales, old.scales)
    x, g = (points - mean) / scales, (gradients - pull) * scales
    basis = _misfit_directions(x + g, rng)
    of_x, of_g = (
        y @ y.T / y.shape[1] + _NEGLIGIBLE * np.eye(len(y)) for y in (basis.T @ x, basis.T @ g)
    )
    # The covariance C with C @ of_g @ C = of_x.
    root, inverse = _powers(of_g, 0.5, -0.5)
    variances, axes = np.linalg.eigh(inverse @ _powers(root @ of_x @ root, 0.5)[0] @ inverse)
    stretches = np.sqrt(variances.clip(_NEGLIGIBLE))
    kept = np.abs(np.log(stretches)) > tuning.LEAST_LOG_STRETCH
    frame = Frame(old.density, mean, scales, basis @ axes[:, kept], stretches[kept, None])
    # The mean gradient is zero at the posterior, so it tells the error in the mean of the draws.
    return replace(
        frame, mean=frame.points(frame._stretched(scales * pull, frame.stretches).clip(-1, 1))
    )


def _misfit_directions(misfits: Array, rng: np.random.Generator) -> Array:
    """Their leading principal directions, by subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    size, count = misfits.shape
    rank = min(tuning.MOST_AXES, count // tuning.DRAWS_PER_AXIS)
    if rank >= size:
        return np.eye(size)
    basis = np.linalg.qr(misfits @ rng.standard_normal((count, rank)))[0]
    return np.linalg.qr(misfits @ (misfits.T @ basis))[0]


def _powers(matrix: Array, *powers: float) -> list[Array]:
    values, axes = np.linalg.eigh(matrix)
    return [(axes * values.clip(_NEGLIGIBLE**2) ** power) @ axes.T for power in powers]
