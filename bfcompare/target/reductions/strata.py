"""Split a model with a few discrete states into one integral for each.

A state such as a model's order changes the shape of everything else. A sampler that is tuned to
the likely states loses the less likely ones, and nothing that it sees says so.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from bfcompare.target.batch.algebra import add_all, call
from bfcompare.target.batch.expression import Expr, ancestry, apply, constant
from bfcompare.target.integrand import Array, Integrand, is_plainly_possible, posterior_integrand
from bfcompare.target.joint import Joint
from bfcompare.target.variables import Parameter

#: The most states to split, and the most if they differ in how many parameters matter.
_MOST_STATES, _MOST_ORDERS = 24, 100


def strata(whole: Integrand) -> list[Integrand]:
    """Integrands whose integrals sum to the whole's; just the whole, unless it has such states."""
    scalars = [p for p in whole.parameters if p.support and p.coordinates.size == 1]
    count = math.prod(len(p.support) for p in scalars)
    if whole.discrete.all() or not 1 < count <= _MOST_ORDERS:
        return [whole]
    if count > _MOST_STATES and not _changes_dimension(whole):
        return [whole]
    states = product(*(p.support for p in scalars))
    joints = (_given(whole.joint, dict(zip(scalars, state, strict=True))) for state in states)
    parts = [posterior_integrand(joint) for joint in joints if not _ruled_out(joint)]
    # Showing that a state is impossible would take a long search.
    return parts if len(parts) > 1 and all(map(is_plainly_possible, parts)) else [whole]


def in_whole(
    whole: Integrand, stratum: Integrand, points: Array, rng: np.random.Generator
) -> Array:
    """Draws from a stratum as draws from the whole."""
    everything = whole.joint.parameters
    needed = [p in whole.parameters for p in everything]
    return stratum.complete(points, rng)[
        np.repeat(needed, [p.coordinates.size for p in everything])
    ]


def _changes_dimension(whole: Integrand) -> bool:
    """Whether the likelihood ignores more coordinates in some states than in others."""
    draws, rows = whole.draw(9, np.random.default_rng(0)), np.flatnonzero(~whole.discrete)
    ignored = []
    for point, other in pairwise(draws.T):
        trials = np.repeat(point[:, None], len(rows) + 1, axis=1)
        trials[rows, range(len(rows))] = other[rows]
        _, ratios = whole(trials)
        if np.isfinite(ratios[-1]):
            ignored.append((ratios[:-1] == ratios[-1]).sum())
    return len(set(ignored)) > 2


def _ruled_out(joint: Joint) -> bool:
    return any(term.constant and term.value == -np.inf for _, term in joint.terms([]))


def _given(joint: Joint, state: Mapping[Parameter, int]) -> Joint:
    """The joint density at one state. The state's own prior becomes part of the likelihood."""
    values = {
        p.coordinates: constant(np.full(p.coordinates.shape, float(k))) for p, k in state.items()
    }
    put = _substitution(
        values | {p.value: constant(np.full(p.value.shape, k)) for p, k in state.items()}
    )

    def fixed(p: Parameter) -> Parameter:
        if p in state:
            return replace(p, log_prior=constant(0.0), draw=values[p.coordinates], normalised=True)
        return replace(
            p,
            value=put(p.value),
            log_prior=put(p.log_prior),
            draw=p.draw and put(p.draw),
            standard=p.standard and put(p.standard),
        )

    likelihood = joint.likelihood | {"the state": add_all([p.log_prior for p in state])}
    return Joint(
        list(map(fixed, joint.parameters)),
        {name: put(term) for name, term in joint.constraints.items()},
        {name: put(term) for name, term in likelihood.items()},
    )


def _substitution(rebuilt: dict[Expr, Expr]) -> Callable[[Expr], Expr]:
    """A function that puts these constants into an expression, and simplifies it."""

    def put(output: Expr) -> Expr:
        for node in ancestry([output]):
            if node not in rebuilt and any(arg in rebuilt for arg in node.args):
                args = [rebuilt.get(arg, arg) for arg in node.args]
                if node.elementwise:
                    rebuilt[node] = call(node.op, *args)
                else:
                    known = {"finite": node.finite, "positive": node.positive}
                    rebuilt[node] = apply(node.op, node.kernel, args, *node.detail, **known)
        return rebuilt.get(output, output)

    return put
