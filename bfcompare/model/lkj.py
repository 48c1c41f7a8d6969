"""PyMC's LKJ distributions, with a sampler that has no loop and so can draw many at once."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.multivariate import LKJCorrRV
from pytensor.graph.basic import Apply

from bfcompare.compiler import Var
from bfcompare.model.compat import LKJCholeskyCovRV, default_transform


class BatchedLKJCholeskyCovRV(LKJCholeskyCovRV):
    """The same density, with another sampler, and with standard deviations known to be positive."""


class DeviationsAndDirections(transforms.Transform):
    """Each row of a packed Cholesky factor as its log length and the slopes of its direction.

    In PyMC's own coordinates a row's entries all scale with its length, which makes a funnel.
    """

    name = "deviations_and_directions"

    def __init__(self, size: int) -> None:
        rows, columns = np.tril_indices(size)
        self._rows, self._is_last = rows, rows == columns
        self._sums = (rows == np.arange(size)[:, None]).astype(float)

    def forward(self, value: Var, *_: Any) -> Var:
        lengths = pt.sqrt(pt.dot(self._sums, pt.sqr(value)))[self._rows]
        slopes = value / value[np.flatnonzero(self._is_last)[self._rows]]
        return pt.where(self._is_last, pt.log(lengths), pt.arcsinh(slopes))

    def backward(self, value: Var, *_: Any) -> Var:
        return self._slopes(value) * pt.exp(self._log_diagonal(value))[self._rows]

    def log_jac_det(self, value: Var, *_: Any) -> Var:
        of_rows = self._log_diagonal(value) * self._sums.sum(axis=1)
        return of_rows.sum() + pt.log(pt.cosh(value[np.flatnonzero(~self._is_last)])).sum()

    def _slopes(self, value: Var) -> Var:
        return pt.where(self._is_last, 1.0, pt.sinh(value))

    def _log_diagonal(self, value: Var) -> Var:
        squares = pt.dot(self._sums, pt.sqr(self._slopes(value)))
        return value[np.flatnonzero(self._is_last)] - pt.log(squares) / 2


def batched_correlation(node: Apply[Any]) -> list[Var] | None:
    """The outputs of an LKJCorr node, drawn in batches. None unless it is a single matrix."""
    if node.outputs[1].ndim != 2:
        return None
    inputs = rng, _, n, eta = [x.type() for x in node.inputs]
    outputs = _correlation_factor(n, eta, rng)
    return LKJCorrRV(inputs=inputs, outputs=list(outputs)).make_node(*node.inputs).outputs


def batched_covariance(node: Apply[Any]) -> list[Var] | None:
    """As `batched_correlation`, and None if the density may lose mass to negative deviations."""
    if node.outputs[1].ndim != 1 or default_transform(node.inputs[-1]) is not transforms.log:
        return None
    inputs = rng, n, eta, deviations = [x.type() for x in node.inputs]
    rng, factor = _correlation_factor(n, eta, rng)
    packed = (deviations[:, None] * factor)[pt.tril_indices(n)]
    op = BatchedLKJCholeskyCovRV(inputs=inputs, outputs=[rng, packed])
    return op.make_node(*node.inputs).outputs


def _correlation_factor(n: Any, eta: Any, rng: Any) -> tuple[Var, Any]:
    """The onion method (Lewandowski, Kurowicka and Joe, 2009), whose rows are independent.

    Each is the direction of a vector of normal entries that ends in a chi-distributed one.
    """
    freedom = 2 * eta + n - 1 - pt.arange(n)
    rng, squares = pt.random.gamma(freedom / 2, scale=2.0, rng=rng, return_next_rng=True)
    rng, normals = pt.random.normal(size=(n, n), rng=rng, return_next_rng=True)
    rows = pt.tril(normals, -1) + pt.eye(n) * pt.sqrt(squares)
    return rng, rows / pt.sqrt(pt.sqr(rows).sum(axis=-1, keepdims=True))
