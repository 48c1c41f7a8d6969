"""PyMC's conditional autoregressions (Besag, 1974), with exact densities and samplers.

Both are multivariate normal. PyMC drops their constants, has no sampler for the ICAR, and draws
the CAR with the square of its covariance matrix.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.multivariate import CARRV, ICARRV
from pytensor.graph.basic import Apply
from pytensor.sparse.basic import dense_from_sparse
from pytensor.sparse.variable import SparseVariable
from scipy.sparse.csgraph import connected_components

from bfcompare.compiler import Tracer, Var
from bfcompare.errors import ModelError
from bfcompare.model.factors import Array

_LOG_TWO_PI = math.log(2 * math.pi)


class ExactCARRV(CARRV):
    """Normal with precision ``tau * (D - alpha * W)``, where D holds the sums of W's rows."""

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *args: Any) -> Array:
        mu, weights, alpha, tau, _, size = args
        root = np.sqrt(weights.sum(axis=-1))
        spectrum, axes = np.linalg.eigh(weights / root[..., None] / root[..., None, :])
        precisions = tau[..., None] * (1 - alpha[..., None] * spectrum)
        noise = rng.standard_normal(mu.shape if size is None else (*size, root.shape[-1]))
        return mu + np.einsum("...ij,...j->...i", axes, noise / np.sqrt(precisions)) / root


class ExactCAR(pm.CAR):
    """Defining this class is how PyMC learns the density of the operation."""

    rv_op = ExactCARRV()

    def logp(value: Any, mu: Any, weights: Any, alpha: Any, tau: Any, symmetric: Any) -> Any:
        weights = weights[(0,) * (weights.ndim - 2)]
        degrees, gap = weights.sum(axis=0), value - mu
        root = pt.sqrt(degrees)
        spectrum = pt.linalg.eigvalsh(weights / root / root[:, None], pt.eye(root.shape[0]))
        alphas, taus = alpha[..., None], tau[..., None]
        log_det = pt.log(taus) + pt.log(degrees) + pt.log1p(-alphas * spectrum)
        # As a sum of squares, so that it can be seen to be Gaussian, and sparse.
        first, second = pt.nonzero(weights)
        share, sign = pt.abs(alphas), pt.where(alphas < 0, -1.0, 1.0)
        own = pt.sqr(gap) * (taus * (1 - share) * degrees)
        apart = pt.sqr(gap[..., first] - sign * gap[..., second]) * (
            taus * share * weights[first, second] / 2
        )
        return check_parameters(
            0.5 * ((log_det - _LOG_TWO_PI).sum(axis=-1) - own.sum(axis=-1) - apart.sum(axis=-1)),
            *(alpha > -1, alpha < 1, tau > 0, symmetric),
            msg="-1 < alpha < 1, tau > 0 and a symmetric W",
        )


class ExactICARRV(ICARRV):
    """On a connected graph: contrasts with precision ``(D - W) / sigma**2``, and a normal mean."""

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *args: Any) -> Array:
        weights, sigma, sd_of_mean, size = args
        weights = weights.reshape(weights.shape[-2:])
        spectrum, axes = np.linalg.eigh(np.diag(weights.sum(axis=0)) - weights)
        noise = rng.standard_normal((*(size or ()), len(weights)))
        # The first eigenvalue is zero, and belongs to the mean.
        contrasts = (noise[..., 1:] / np.sqrt(spectrum[1:])) @ axes[:, 1:].T
        return sigma[..., None] * contrasts + sd_of_mean[..., None] * noise[..., :1]


class ExactICAR(pm.ICAR):
    """Defining this class is how PyMC learns the density of the operation."""

    rv_op = ExactICARRV()

    def logp(value: Any, weights: Any, sigma: Any, sd_of_mean: Any) -> Any:
        adjacency = Tracer()(weights).value
        count, (first, second) = len(adjacency), np.tril(adjacency).nonzero()
        # Adding 1 / count turns the zero eigenvalue into a one, and leaves the others alone.
        _, log_det = np.linalg.slogdet(np.diag(adjacency.sum(axis=0)) - adjacency + 1 / count)
        constant = 0.5 * (log_det - math.log(count) - count * _LOG_TWO_PI)
        squares = pt.sqr((value[first] - value[second]) / sigma).sum()
        squares += pt.sqr(value.sum() / count / sd_of_mean)
        return check_parameters(
            constant - pt.log(sigma) * float(count - 1) - pt.log(sd_of_mean) - squares / 2,
            *(sigma > 0, sd_of_mean > 0),
            msg="sigma > 0 and zero_sum_stdev > 0",
        )


def exact_car(node: Apply[Any]) -> list[Var]:
    """The outputs of a CAR node, with W made dense, as only that has a batched form."""
    inputs = [dense_from_sparse(x) if isinstance(x, SparseVariable) else x for x in node.inputs]
    return ExactCAR.rv_op.make_node(*inputs).outputs


def count_components(icar: Var) -> int:
    """The number of connected components of an ICAR's graph."""
    weights = Tracer()(icar.owner.op.dist_params(icar.owner)[0]).value
    return int(connected_components(weights.reshape(weights.shape[-2:]))[0])


def require_fixed_icar_scales(model: pm.Model, trace: Tracer) -> None:
    """PyMC's density of n values lacks ``sigma**(1 - n)``, which is no constant if sigma varies."""
    for rv in (rv for rv in model.free_RVs if type(rv.owner.op) is ExactICARRV):
        if not trace(rv.owner.op.dist_params(rv.owner)[1]).constant:
            raise ModelError(
                f'The ICAR "{rv.name}" has a sigma that is a parameter. PyMC leaves out a factor '
                f"of sigma**{1 - trace(rv).size}, so the prior of sigma is not the one written. "
                "Multiply an ICAR with sigma=1 by the scale instead."
            )
