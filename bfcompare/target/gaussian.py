"""Integrate out, exactly, the parameters that are Gaussian given the rest.

Group effects, random walks and latent processes under a normal likelihood are often most of a
model, and their shape changes so much with their scales that no sampler follows it cheaply. Given
those scales the integral over them has a closed form, and only the scales are left to sample.
"""

import numpy as np

from bfcompare.target.batch import kernels
from bfcompare.target.batch.algebra import add_all
from bfcompare.target.batch.expression import Expr, ancestry
from bfcompare.target.batch.program import Program
from bfcompare.target.batch.quadratic import NotGaussian, residuals, split_off
from bfcompare.target.integrand import Array, Integrand
from bfcompare.target.variables import Parameter

#: Fewer parameters than this are quicker to sample. More work a particle than this, in rough
#: nanoseconds, is slower than sampling them all.
_FEWEST, _MOST_WORK = 4, 4e6


class Collapsed:
    """An integrand over the parameters that are left."""

    relaxed = None

    def __init__(self, whole: Integrand, block: list[Parameter], residual: Expr) -> None:
        self._whole, self.foreign = whole, whole.foreign
        inner = [p.coordinates for p in whole.parameters if p in block]
        outer = [p.coordinates for p in whole.parameters if p not in block]
        self._inner = np.repeat([p in block for p in whole.parameters], [x.size for x in whole.inputs])
        self.discrete = whole.discrete[~self._inner]
        self._size = int(self._inner.sum())

        linear_part, stand_ins = split_off(residual, inner)
        self._fixed = Program(list(stand_ins), outer)
        self._residual = Program([linear_part], [*inner, *stand_ins.values()])
        bases = [term for p, term in zip(whole.parameters, whole.bases, strict=True) if p not in block]
        self._base = Program([add_all(bases)], outer)
        width = residual.size + sum(x.size for x in stand_ins)
        self._chunk = max(1, 100_000 // (width * (self._size + 1)))
        solving = 0.03 * self._size**2 * (residual.size + self._size) + 100 * self._size
        self.cost = 2 * whole.cost + self._size * (self._residual.cost + width) + solving
        # Differences across a step of the parameter's own size lose no digits.
        draws = whole.draw(16, np.random.default_rng(0))[self._inner]
        self._steps = np.maximum(np.median(np.abs(draws), axis=1).clip(max=1e12), 1e-12)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        full, log_volume = self._filled(points, None)
        (base,) = self._base(points.T)
        return base, np.add(*self._whole(full)) + log_volume - base

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._whole.draw(count, rng)[~self._inner]

    def reduce(self, points: Array) -> Array:
        return points[~self._inner]

    def complete(self, points: Array, rng: np.random.Generator) -> Array:
        return self._whole.complete(self._filled(points, rng)[0], rng)

    def is_exact(self) -> bool:
        """Whether the density does fall away from the block's mode as a Gaussian's must."""
        points = self.draw(8, np.random.default_rng(0))
        mode, drawn = (self._filled(points, rng)[0] for rng in (None, np.random.default_rng(0)))
        drops = np.add(*self._whole(mode)) - np.add(*self._whole(drawn))
        return bool(((drops > 0) & (drops < 2 * self._size + 20)).sum() >= 2)

    def _filled(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        """All coordinates, the block's at its mode or drawn, and the log volume of its Gaussian."""
        full, log_volume = np.empty((len(self._inner), points.shape[1])), np.empty(points.shape[1])
        full[~self._inner] = points
        for start in range(0, points.shape[1], self._chunk):
            chunk = slice(start, start + self._chunk)
            slopes, offset = self._linearised(points[:, chunk])
            factor = kernels.cholesky(slopes @ slopes.mT)
            white = -kernels.solve_lower(factor, slopes @ offset.mT)
            if rng:
                white += rng.standard_normal(white.shape)
            solution = kernels.solve_lower(factor.mT[:, ::-1, ::-1], white[:, ::-1])[:, ::-1, 0]
            full[self._inner, chunk] = (solution * self._steps).T
            widths = np.sqrt(2 * np.pi) * self._steps / np.diagonal(factor, axis1=1, axis2=2)
            log_volume[chunk] = np.log(widths).sum(axis=1)
        return full, log_volume

    def _linearised(self, points: Array) -> tuple[Array, Array]:
        """The change in the residuals for one step along each coordinate, and their value at zero."""
        count, size = points.shape[1], self._size
        fixed = np.hstack([points.T[:, :0], *(x.reshape(count, -1) for x in self._fixed(points.T))])
        table = np.empty((count, size + 1, size + fixed.shape[1]))
        table[..., :size] = np.eye(size + 1, size) * self._steps
        table[..., size:] = fixed[:, None]
        values = self._residual(table.reshape(count * (size + 1), -1))[0].reshape(count, size + 1, -1)
        return values[:, :-1] - values[:, -1:], values[:, -1:]


def collapsed(integrand: Integrand) -> Collapsed | None:
    """Collapse the largest Gaussian block, if there is one and it leaves something to sample."""
    block: list[Parameter] = []
    residual = None
    for parameter in sorted(integrand.parameters, key=lambda p: -p.coordinates.size):
        if parameter.discrete or parameter.value.positive:
            continue
        try:
            residual = residuals(integrand.log_density, [p.coordinates for p in [*block, parameter]])
        except NotGaussian:
            continue
        block.append(parameter)
    size = sum(parameter.coordinates.size for parameter in block)
    others = ancestry(p.log_prior for p in integrand.parameters if p not in block)
    if integrand.relaxed or residual is None or not _FEWEST <= size < len(integrand.discrete):
        return None
    if size * residual.size > _MOST_WORK or any(p.coordinates in others for p in block):
        return None
    smaller = Collapsed(integrand, block, residual)
    return smaller if smaller.cost < _MOST_WORK and smaller.is_exact() else None
