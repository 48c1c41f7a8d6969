"""Read a PyMC model as a factor graph, or refuse one that has no marginal likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorConstant, TensorVariable

from bfcompare.compiler import (
    RANDOM,
    Expr,
    Var,
    ancestry,
    constant,
    guarded,
    total,
    widest,
    without_repeated_checks,
)
from bfcompare.errors import ModelError
from bfcompare.model import refusals
from bfcompare.model.distributions import is_discrete
from bfcompare.model.factors import Factor, FactorGraph, Parameter, barrier
from bfcompare.model.translation import Translation
from bfcompare.model.validity import screened
from bfcompare.model.variables import read_parameters

Condition = Callable[[Mapping[str, Any]], Any]
_EQUALITY = "On PyMC variables == and != do not compare values: use pm.math.eq and pm.math.neq."


def read_model(
    model: pm.Model,
    potentials: Mapping[str, str],
    conditions: Sequence[Condition] = (),
    pinned: Mapping[str, Any] | None = None,
    *,
    as_written: bool = False,
) -> tuple[FactorGraph, Translation]:
    """The prior is cut to where the `conditions` hold, and conditioned on the `pinned` values."""
    roles = refusals.potential_roles(model, potentials)
    refusals.require_supported(model)
    refusals.require_proper(model, [p for p in model.potentials if roles[p.name] == "prior"])

    translation = Translation(model)
    parameters: list[Parameter] = []
    factors: list[Factor] = []
    observed = {rv: translation.trace(model.rvs_to_values[rv]) for rv in model.observed_RVs}
    for rv, value in observed.items():
        translation.bind(rv, value)
    for rv in model.free_RVs:
        if pinned and rv.name in pinned:
            factors.append(_pinned(rv, pinned[rv.name], translation))
        else:
            parameters += read_parameters(rv, model, translation, as_written=as_written)
    rows = {rv.name: translation.terms(rv, value) for rv, value in observed.items()}
    for rv, value in observed.items():
        distribution = translation.distribution(rv, value)
        factors.append(Factor(rv.name, _summed(rows[rv.name]), "likelihood", distribution))
    for potential in model.potentials:
        term = _summed(translation.entries(potential))
        if roles[potential.name] == "prior":
            factors.append(Factor(f'Potential "{potential.name}"', term, "constraint"))
        else:
            factors.append(Factor(potential.name, term, "likelihood"))
    for number, condition in enumerate(conditions, 1):
        holds = translation.trace(evaluated(condition, model))
        factors.append(Factor(f"restriction {number}", guarded(barrier(holds)), "constraint"))

    graph = FactorGraph(tuple(parameters), tuple(factors))
    _require_a_density(graph)
    graph = screened(graph, rows)
    # Screening needs to see which row fails a check, so repeats are merged only now.
    merged = (replace(f, log_density=without_repeated_checks(f.log_density)) for f in graph.factors)
    return replace(graph, factors=tuple(merged)), translation


def _summed(terms: Expr) -> Expr:
    return guarded(total(terms))


def _pinned(rv: Var, given: Any, translation: Translation) -> Factor:
    fixed = refusals.fitted_value(rv.name, given, translation.shape(rv))
    if is_discrete(rv) and (fixed % 1).any():
        raise ModelError(f'"{rv.name}" is discrete. Fix it at a whole number.')
    value = constant(fixed.astype(widest(rv.dtype)))
    translation.bind(rv, value)
    return Factor(
        f'the fixed value of "{rv.name}"', translation.log_density(rv, value), "constraint"
    )


def _require_a_density(graph: FactorGraph) -> None:
    for name, term in graph.terms():
        if RANDOM in ancestry([term]):
            raise ModelError(
                f'The density of "{name}" is itself random, as with pm.Minibatch, pm.Simulator or '
                "a .dist() used as a parameter, so it has no single value. Give it all of the "
                "data, and make each random parameter a named variable of the model."
            )
    for parameter in graph.needed.parameters:
        if parameter.has_atoms:
            raise refusals.prior_with_atoms(parameter.name)


def evaluated(condition: Condition, model: pm.Model) -> TensorVariable[Any, Any]:
    try:
        holds = condition(dict(model.named_vars))
    except KeyError as error:
        known = ", ".join(f'"{rv.name}"' for rv in [*model.free_RVs, *model.deterministics])
        raise ModelError(f"The condition uses {error}, but the variables are {known}.") from None
    except TypeError as error:
        raise ModelError(
            "The condition could not be applied to PyMC variables. Join comparisons with & and |, "
            "as in (a < b) & (b < c), and negate with ~: Python's and, or, not and a < b < c "
            f"do not work on arrays. {_EQUALITY}"
        ) from error
    compares = isinstance(holds, TensorVariable) and holds.dtype == "bool"
    if not compares or set(model.free_RVs).isdisjoint(ancestors([holds])):
        raise ModelError(
            'The condition must be a comparison of free variables, such as lambda v: v["mu"] > 0. '
            + _EQUALITY
        )
    own = ancestors([holds], blockers=model.named_vars.values())
    if any(isinstance(x, TensorConstant) and x.dtype == "bool" and not x.ndim for x in own):
        raise ModelError(f"Part of the condition is a plain True or False. {_EQUALITY}")
    return holds
