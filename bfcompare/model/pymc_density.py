"""Hold our translation of a model against PyMC's own log density, run by PyTensor's own code."""

from contextlib import suppress
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
from pymc.distributions.distribution import DiracDeltaRV, PartialObservedRV
from pytensor.assumptions.specify import SpecifyAssumptions
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.raise_op import Assert
from pytensor.tensor import basic, math, subtensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape

from bfcompare.compiler import Expr, Program, Var, plain_error, total
from bfcompare.model.distributions import is_normalised, kind
from bfcompare.model.factors import Array, Draws, FactorGraph
from bfcompare.model.translation import Translation

#: The operations of everyday models, which the tests hold against PyTensor in many combinations.
_USUAL = {
    *(ps.Add, ps.Sub, ps.Mul, ps.TrueDiv, ps.Neg, ps.Reciprocal, ps.Pow, ps.Sqr, ps.Sqrt, ps.Abs),
    *(ps.Exp, ps.Log, ps.Log1p, ps.Sigmoid, ps.Erf, ps.Erfc, ps.Sin, ps.Cos, ps.Tanh, ps.Sign),
    *(ps.Switch, ps.LT, ps.LE, ps.GT, ps.GE, ps.EQ, ps.AND, ps.OR, ps.Cast, ps.Second, ps.Identity),
    *(DimShuffle, ViewOp, Assert, basic.MakeVector, basic.Join, basic.Alloc, math.Dot, math.Sum),
    *(Shape, Reshape, SpecifyShape, JoinDims, SplitDims, basic.ScalarFromTensor),
    *(SpecifyAssumptions, subtensor.Subtensor, subtensor.AdvancedSubtensor),
}
#: PyTensor's arithmetic on these wraps around, and ours does not.
_NARROW = ("int8", "uint8", "int16", "uint16")
#: How far two evaluations may differ: by itself, and as a share of the sizes of the terms. The
#: share allows for constants that PyTensor folds in single precision.
_ABSOLUTE, _RELATIVE, _RELATIVE_IN_SINGLE_PRECISION = 1e-3, 1e-6, 1e-4
#: The shares by which single-precision values are nudged, and how much of the effect to allow.
_NUDGES, _JITTERS = (-1e-6, -3e-7, 3e-7, 1e-6), 4
#: A rounding error may be multiplied by a count of about this size.
_LARGE_COUNT = 1e4
#: Where rounding could move PyMC's value by this much, it could make it infinite too.
_HOPELESS = 1e3
#: An exponential rounds to zero once its log has fallen by about this much.
_UNDERFLOW = 700


def is_unusual(translation: Translation) -> bool:
    """Whether the parameters pass through any operation that everyday models do not have."""
    model = translation.model
    moving = set(model.free_RVs)
    for node in toposort([*model.basic_RVs, *model.potentials]):
        op = (
            node.op.scalar_op if type(node.op) is Elemwise else getattr(node.op, "core_op", node.op)
        )
        if not moving.isdisjoint(node.inputs):
            moving.update(node.outputs if type(op) is not Shape else ())
            may_wrap = type(op) in (ps.Add, ps.Sub, ps.Mul) and node.outputs[0].dtype in _NARROW
            if may_wrap or not (type(op) in _USUAL or is_normalised(op)):
                return True
    return False


def differences(translation: Translation, graph: FactorGraph, draws: Draws) -> dict[str, Array]:
    """For each variable and Potential, our log density less PyMC's, at each of the draws.

    It is zero where rounding could explain it, and infinite if only one is zero. `graph` has all of
    the model's parameters; any that the draws lack play no part, and stay at one value.
    """
    model = translation.model
    ours = _our_terms(translation, graph, draws)
    idle = {x: np.tile(x.value.reshape(-1, 1), draws.count) for x in graph.inputs}
    points = Draws(draws.count, idle | dict(draws.blocks)).table(graph.parameters).T
    values = Program([translation.trace(rv) for rv in model.basic_RVs], graph.inputs)(points)
    function = _pymc_function(translation, list(ours))
    single = [rv.dtype == "float32" for rv in model.basic_RVs]

    def at(nudge: float) -> Array:
        nudged = (
            x * (1 + nudge) if own and nudge and rv in model.free_RVs else x
            for x, own, rv in zip(values, single, model.basic_RVs, strict=True)
        )
        rows = zip(*(np.broadcast_to(x, (draws.count, *x.shape[1:])) for x in nudged), strict=True)
        return np.transpose([_sums(function, list(row), len(ours)) for row in rows], (1, 2, 0))

    theirs = at(0)
    # In single precision, how far PyMC's own value moves in the last few bits shows its rounding.
    jitters = np.ptp([theirs, *map(at, _NUDGES if any(single) else ())], axis=0)[:, 0]
    relative = _RELATIVE_IN_SINGLE_PRECISION if any(single) else _RELATIVE
    found = {}
    for (variable, term), (expected, sizes), jitter in zip(
        ours.items(), theirs, jitters, strict=True
    ):
        trace = Program([term], graph.inputs).trace(points)
        rounding = _LARGE_COUNT * plain_error(trace)
        allowed = (
            _ABSOLUTE + rounding + np.nan_to_num(relative * sizes + _JITTERS * jitter, posinf=0)
        )
        gaps = np.nan_to_num(trace[term], nan=np.inf, neginf=-np.inf) - expected
        # PyMC has no answer where a value has rounded to the edge of its support.
        at_an_edge = ~(expected < np.inf) | ((expected == -np.inf) & (variable in model.free_RVs))
        # Nor has it one far out in a tail, where a probability that we keep in logs underflows.
        at_an_edge |= (expected == -np.inf) & (trace[term] < np.nanmax(trace[term]) - _UNDERFLOW)
        found[variable.name] = np.where(
            (np.abs(gaps) > allowed) & (rounding < _HOPELESS) & ~at_an_edge, gaps, 0
        )
    return found


def _our_terms(translation: Translation, graph: FactorGraph, draws: Draws) -> dict[Var, Expr]:
    model = translation.model
    terms = {factor.name: factor.log_density for factor in graph.with_role("likelihood")}
    drawn = {p.name for p in graph.parameters if p.coordinates in draws.blocks}
    found = {x: total(translation.entries(x)) for x in model.potentials}
    for rv in model.basic_RVs:
        if kind(rv) is PartialObservedRV and rv.owner.op.ndim_supp:
            continue  # PyMC gives the gaps' density to the observed part, and we may not
        if rv.name in terms:
            found[rv] = terms[rv.name]
        elif rv.name in drawn and _has_a_density(rv):
            found[rv] = translation.log_density(rv, translation.trace(rv))
    return found


def _has_a_density(rv: Var) -> bool:
    """A variable that is defined by how it is drawn is sampled that way, and may have none."""
    return not (getattr(rv.owner.op, "inline_logprob", False) or kind(rv) is DiracDeltaRV)


def _pymc_function(translation: Translation, variables: list[Var]) -> Any:
    """The terms of these variables, from the values of all, with the data as they were read."""
    model, values = translation.model, translation.values
    terms = translation.pymc_terms
    outputs = clone_replace(
        [x if x in model.potentials else terms[values[x]] for x in variables], values
    )
    frozen = {
        x: x.type.filter_variable(basic.constant(known.value, dtype=x.dtype))
        for x in graph_inputs(outputs)
        if isinstance(x, SharedVariable)
        and isinstance(known := translation.trace.known.get(x), Expr)
        and known.constant
    }
    return pytensor.function(
        list(values.values()),
        clone_replace(outputs, frozen),
        mode=pytensor.Mode("py", None),
        on_unused_input="ignore",
        allow_input_downcast=True,
    )


def _sums(function: Any, values: list[Array], count: int) -> list[tuple[float, float]]:
    """The sum of each variable's terms, and of their sizes. NaN where PyTensor raises an error."""
    with suppress(ArithmeticError, ValueError, IndexError, AssertionError):
        return [(x.sum(dtype=float), np.abs(x).sum(dtype=float)) for x in function(*values)]
    return [(np.nan, np.nan)] * count
