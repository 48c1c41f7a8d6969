"""A Gaussian for a large block of parameters, given all the others, by sparse algebra."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bfcompare.compiler import Expr, Trait, apply, items, linear_form, operation
from bfcompare.model.factors import Array, Parameter
from bfcompare.reductions.sparse.cholesky import Elimination
from bfcompare.reductions.sparse.gaussian import SparseGaussian
from bfcompare.reductions.sparse.quadratic import quadratic


class SparseConditional:
    """The Gaussian with log density ``-|residual|^2 / 2``, where that is linear in the block."""

    def __init__(self, block: Sequence[Parameter], residual: Expr) -> None:
        self._inner = [p.coordinates for p in block]
        form = linear_form(residual, self._inner)
        identity = sparse.eye_array(residual.size, format="csr")
        squares = quadratic(form, identity, np.zeros(residual.size))
        self._gaussian = SparseGaussian(
            Elimination(squares.pattern(form.basis.shape[0])), form.basis, [squares]
        )
        self._factors, self.size, self.cost = form.factors, self._gaussian.size, self._gaussian.cost

    def placed(self, noise: Expr) -> tuple[dict[Expr, Expr], Expr]:
        """The block's coordinates at its mode plus scaled noise, and the log Jacobian of that."""
        placing = operation("gaussian", self._place, None, lambda _: self.cost, Trait.MARGINAL)
        examples = [*(x.value for x in self._inner), np.zeros(())]
        *values, log_jacobian = items(apply(placing, [noise, self._factors]), examples)
        for value in values:
            value.finite = True
        return dict(zip(self._inner, values, strict=True)), log_jacobian

    def _place(self, noise: Array, factors: Array) -> Array:
        count = max(len(noise), len(factors))
        noise, result = np.broadcast_to(noise, (count, self.size)), np.empty((count, self.size + 1))
        for rows, own in self._chunks(np.broadcast_to(factors, (count, factors.shape[1]))):
            gaussians = self._gaussian.at(np.ascontiguousarray(own.T))
            result[rows, :-1], result[rows, -1] = (
                gaussians.place(noise[rows].T).T,
                gaussians.log_jacobian,
            )
        return result

    def _chunks(self, factors: Array) -> list[tuple[slice, Array]]:
        """Runs of particles with their factors. Where that is dear, copies of a particle share."""
        if (size := self._gaussian.chunk) > 1:
            return [
                (np.s_[i : i + size], factors[i : i + size]) for i in range(0, len(factors), size)
            ]
        starts = np.flatnonzero(np.append(True, (factors[1:] != factors[:-1]).any(axis=1)))
        ends = [*starts[1:], len(factors)]
        return [(np.s_[i:j], factors[i : i + 1]) for i, j in zip(starts, ends, strict=True)]
