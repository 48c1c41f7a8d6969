"""Make a series that a loop builds from its shocks into the parameter, in place of those shocks.

Written in its shocks, each value of an autoregression depends on all the earlier ones, and the loop
must be run to find it. Written in its values, each shock is a formula in a few neighbours. So the
loop is gone, and the precision matrix is banded.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bfcompare.compiler import (
    Entangled,
    Expr,
    Program,
    ancestry,
    call,
    concatenate,
    constant,
    degrees,
    flatten,
    placeholder,
    sole_entries,
    substitution,
    take,
    total,
)
from bfcompare.model.factors import Draws, FactorGraph, Parameter
from bfcompare.reductions.conditional import candidates
from bfcompare.reductions.reduction import Reduced, names, split_off

#: A shorter series is sampled as it is, for which the shocks are the better coordinates.
_FEWEST = 32
#: The change of variables is tried this near to zero, where a series does not explode.
_TRIAL_SPREAD = 0.1


def centre_series(graph: FactorGraph) -> Reduced | None:
    if graph.size < _FEWEST:
        return None
    first_items = (x for x in ancestry([graph.log_density]) if x.op == "item" and not x.detail[0])
    for series in (x for x in first_items if x.args[0].operation.ahead and x.size >= _FEWEST):
        for shocks in candidates(graph):
            is_linear = degrees(series, [shocks.coordinates])[series] == 1
            if is_linear and shocks.draw and shocks.size >= _FEWEST and split_off(graph, [shocks]):
                with suppress(Entangled):
                    return _centred(graph, shocks, series)
    return None


def _centred(graph: FactorGraph, shocks: Parameter, series: Expr) -> Reduced:
    """Shocks that do not drive a step, such as one for the first value, stay as they are."""
    loop, z = series.args[0], shocks.coordinates
    assert loop.operation.ahead
    assert shocks.draw
    ahead, nothing = loop.operation.ahead, constant(np.zeros(series.shape))
    start, alone = ahead(loop.args, nothing)
    driving, w = sole_entries(alone, z), placeholder(z.value)
    if len(np.unique(driving)) < driving.size:
        raise Entangled

    def at(x: Expr, value: float) -> Expr:
        return substitution({z: constant(np.full(z.shape, value))})(x)

    def with_steps(array: Expr, steps: Expr) -> Expr:
        """The array, with these in place of the entries that drive the steps."""
        index = np.arange(z.size)
        index[driving.ravel()] = z.size + np.arange(driving.size)
        return take(concatenate([flatten(array), flatten(steps)]), index.reshape(z.shape))

    whole = concatenate([substitution({z: w})(start), take(w, driving)])
    slopes = call("subtract", at(alone, 1), at(alone, 0))
    expected = at(ahead(loop.args, whole)[1], 0)
    recovered = with_steps(
        w, call("true_divide", call("subtract", take(w, driving), expected), slopes)
    )
    located = with_steps(z, take(series, np.arange(series.size)[-driving.size :]))

    put, others = (
        substitution({z: recovered, series: whole}),
        [p for p in graph.parameters if p is not shocks],
    )
    log_prior = call("subtract", put(shocks.log_prior), total(call("log", call("abs", slopes))))
    centred = Parameter(shocks.name, w, w, log_prior, substitution({z: shocks.draw})(located))
    part = replace(
        graph, parameters=(*others, centred), factors=tuple(f.rewritten(put) for f in graph.factors)
    )
    backward, forward = Program([recovered], part.inputs), Program([located], graph.inputs)

    def lift(draws: Draws, _: object = None) -> Draws:
        return draws.with_table(
            [shocks], backward(draws.table(part.parameters).T)[0].reshape(draws.count, -1).T
        )

    def project(draws: Draws) -> list[Draws]:
        return [
            draws.with_table(
                [centred], forward(draws.table(graph.parameters).T)[0].reshape(draws.count, -1).T
            )
        ]

    # The formula holds only if each shock moves its own step alone, so it is tried both ways.
    trial = graph.draws(_TRIAL_SPREAD * np.random.default_rng(0).standard_normal((graph.size, 2)))
    if not np.allclose(lift(*project(trial)).blocks[z], trial.blocks[z]):
        raise Entangled
    return Reduced(
        f"The series that {names([shocks])} drives is sampled in its place.", (part,), lift, project
    )
