"""A Gaussian for a block of parameters, given all the others."""

import numpy as np

from bfcompare.target.batch import kernels
from bfcompare.target.batch.algebra import add_all
from bfcompare.target.batch.expression import Expr, ancestry
from bfcompare.target.batch.program import Program
from bfcompare.target.batch.quadratic import cut_at, effects, fixed_parts
from bfcompare.target.integrand import Array, Integrand
from bfcompare.target.variables import Parameter

#: A smaller block is quicker to sample as it is, unless another parameter scales it.
FEWEST = 4
#: More rough nanoseconds a particle than this is slower than sampling the block as it is.
_MOST_WORK = 4e6


def candidates(integrand: Integrand) -> list[Parameter]:
    """The parameters that might be Gaussian, largest first."""
    real = [p for p in integrand.parameters if not (p.discrete or p.value.positive)]
    return sorted(real, key=lambda parameter: -parameter.coordinates.size)


def is_worthwhile(integrand: Integrand, block: list[Parameter]) -> bool:
    inner = [parameter.coordinates for parameter in block]
    size = sum(x.size for x in inner)
    if integrand.relaxed or not 0 < size < len(integrand.discrete):
        return False
    return size >= FEWEST or any(effect.args for effect in effects(integrand.log_density, inner))


class Conditional:
    """The Gaussian whose log density is ``-|residual|^2 / 2``, where that is linear in the block."""

    def __init__(self, whole: Integrand, block: list[Parameter], residual: Expr) -> None:
        inner = [p.coordinates for p in whole.parameters if p in block]
        outer = [p.coordinates for p in whole.parameters if p not in block]
        #: Which of the whole integrand's rows are the block's.
        self.rows = np.repeat(
            [p in block for p in whole.parameters], [x.size for x in whole.inputs]
        )
        self.size = int(self.rows.sum())
        bases = [
            term for p, term in zip(whole.parameters, whole.bases, strict=True) if p not in block
        ]
        #: The log prior of the others.
        self.base = (
            Program([add_all(bases)], outer) if set(inner).isdisjoint(ancestry(bases)) else None
        )

        fixed = fixed_parts(residual, inner)
        linear_part, stand_ins = cut_at(residual, fixed)
        self._fixed = Program(fixed, outer)
        self._residual = Program([linear_part], [*inner, *stand_ins])
        width = residual.size + sum(x.size for x in fixed)
        self._chunk = max(1, 150_000 // (width * (self.size + 1)))
        solving = 0.03 * self.size**2 * (residual.size + self.size) + 100 * self.size
        self.cost = 2 * whole.cost + self.size * (self._residual.cost + width) + solving
        # Differences across a step of the parameter's own size lose no digits.
        draws = whole.draw(16, np.random.default_rng(0))[self.rows]
        self._steps = np.median(np.abs(draws), axis=1).clip(1e-12, 1e12)

    @property
    def usable(self) -> bool:
        return self.base is not None and self.cost < _MOST_WORK

    def place(self, others: Array, noise: Array) -> tuple[Array, Array]:
        """Whole points, with the block at its mode plus scaled noise, and that map's log Jacobian."""
        full = np.empty((len(self.rows), others.shape[1]))
        full[~self.rows], log_jacobian = others, np.empty(others.shape[1])
        for start in range(0, others.shape[1], self._chunk):
            chunk = slice(start, start + self._chunk)
            # The last row of this factor is the mode in whitened units, negated.
            bordered = _triangular_root(self._linearised(others[:, chunk]))
            white = noise[:, chunk].T - bordered[:, -1, :-1]
            backwards = bordered[:, -2::-1, -2::-1].mT
            solution = kernels.solve_lower(backwards, white[:, ::-1, None])[:, ::-1, 0]
            full[self.rows, chunk] = (solution * self._steps).T
            pivots = np.diagonal(bordered, axis1=1, axis2=2)[:, :-1]
            log_jacobian[chunk] = np.log(self._steps / pivots).sum(axis=1)
        return full, log_jacobian

    def _linearised(self, others: Array) -> Array:
        """The residuals' change for a step along each axis, and then their value at zero."""
        count, size = others.shape[1], self.size
        fixed = np.hstack([others.T[:, :0], *(x.reshape(count, -1) for x in self._fixed(others.T))])
        table = np.empty((count, size + 1, size + fixed.shape[1]))
        table[..., :size] = np.eye(size + 1, size) * self._steps
        table[..., size:] = fixed[:, None]
        values = self._residual(table.reshape(count * (size + 1), -1))[0].reshape(
            count, size + 1, -1
        )
        values[:, :-1] -= values[:, -1:]
        return values


def _triangular_root(rows: Array) -> Array:
    """The Cholesky factor of ``rows @ rows.mT``, apart from its last pivot."""
    gram = rows @ rows.mT
    gram[:, -1, -1] = 2 * gram[:, -1, -1] + 1  # so that the last pivot exists
    root = kernels.cholesky(gram)
    kept = np.square(np.diagonal(root, axis1=1, axis2=2)) / np.diagonal(gram, axis1=1, axis2=2)
    # Collinear effects under vague priors lose too many digits that way. QR is slower, and safe.
    if (poor := ~(kept.min(axis=1) > 1e-8) & np.isfinite(gram).all(axis=(1, 2))).any():
        exact = np.linalg.qr(rows[poor].mT, mode="r").mT[..., : len(gram[0]) - 1]
        root[poor, :, :-1] = exact * np.sign(np.diagonal(exact, axis1=1, axis2=2))[:, None]
    return root
