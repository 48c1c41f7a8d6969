"""A rough posterior for the other parameters, from the lower bound on a field's integral."""

import numpy as np

from bfcompare.compiler import (
    Expr,
    Trait,
    apply,
    call,
    concatenate,
    flatten,
    linear,
    operation,
    total,
)
from bfcompare.model.factors import Array, FactorGraph
from bfcompare.reductions.latent.field import Approximation
from bfcompare.reductions.reduction import with_likelihood

#: The bound is a mean over this many pairs of opposite, fixed draws, so that it is smooth.
_PAIRS = 2
#: Their error shifts each parameter a little. With this many parameters that adds up, so the slope
#: is set right with this many pairs, out to this many deviations.
_MANY_PARAMETERS, _MANY_PAIRS, _REACH = 6, 32, 4.0


def guide(approximation: Approximation) -> FactorGraph:
    field = approximation.field
    if not field.rest.parameters:
        return field.rest
    cost = approximation.cost + (2 * _PAIRS - 2) * approximation.evaluation_cost
    noise, calls = _noise(field.size, _PAIRS), 2 * _PAIRS * field.density.program.calls
    bound = operation(
        "guide",
        lambda x: _bounds(approximation, noise, x.T),
        None,
        lambda _: cost,
        Trait.MARGINAL,
        calls=calls,
    )
    return with_likelihood(field.rest, "the lower bound", apply(bound, [_outer(field.rest)]))


def steadied_guide(approximation: Approximation, mode: Array, factor: Array) -> FactorGraph:
    """With the right slope at its mode. The columns of `factor` span one deviation there."""
    plain, size = guide(approximation), approximation.field.size
    if len(mode) < _MANY_PARAMETERS:
        return plain
    points, noise = mode + np.hstack([factor, -factor]) / 2, _noise(size, _MANY_PAIRS)
    exact = [approximation.given(x[:, None]).own_excess(noise).mean() for x in points.T]
    slopes = np.subtract(*np.split(exact - _bounds(approximation, _noise(size, _PAIRS), points), 2))
    along = linear(np.linalg.inv(factor), call("subtract", _outer(plain), mode[:, 0]))
    near = call("multiply", call("tanh", call("true_divide", along, _REACH)), _REACH)
    tilt = total(call("multiply", near, np.nan_to_num(slopes, posinf=0, neginf=0)))
    return with_likelihood(plain, "its correction", tilt)


def _outer(graph: FactorGraph) -> Expr:
    return concatenate(list(map(flatten, graph.inputs)))


def _noise(size: int, pairs: int) -> Array:
    half = np.random.default_rng(1).standard_normal((size, pairs))
    return np.hstack([half, -half])


def _bounds(approximation: Approximation, noise: Array, outer: Array) -> Array:
    bounds = np.empty(outer.shape[1])
    for start in range(0, len(bounds), approximation.chunk):
        own = bounds[start : start + approximation.chunk]
        given = approximation.given(outer[:, start : start + len(own)])
        each = (np.broadcast_to(x[:, None], (len(x), len(own))) for x in noise.T)
        own[:] = np.mean(list(map(given.own_excess, each)), axis=0)
    return bounds
