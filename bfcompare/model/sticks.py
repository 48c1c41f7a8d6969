"""Coordinates for a large Dirichlet variable in which its entries are independent."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions import transforms

from bfcompare.compiler import Var


class StickBreaking(transforms.Transform):
    """The log odds of each entry against all those after it.

    Under a Dirichlet, and under its conjugate posterior, these are independent. PyMC's own
    coordinates share one skewed term, which a Gaussian in hundreds of dimensions fits poorly.
    """

    name = "stick_breaking"

    def forward(self, value: Var, *_: Any) -> Var:
        later = pt.cumsum(value[..., :0:-1], axis=-1)[..., ::-1]
        return pt.log(value[..., :-1]) - pt.log(later)

    def backward(self, value: Var, *_: Any) -> Var:
        return pt.exp(self._logs(value))

    def log_jac_det(self, value: Var, *_: Any) -> Var:
        return self._logs(value).sum(axis=-1)

    def _logs(self, value: Var) -> Var:
        left = -pt.cumsum(pt.softplus(value), axis=-1)
        return pt.concatenate([left + value, left[..., -1:]], axis=-1)
