"""Measure latent Gaussian parameters from a Laplace approximation, in its units.

Under a likelihood that is not normal, group effects cannot be integrated out, and the neck of their
funnel is easy to miss. With the likelihood replaced by a quadratic they are Gaussian given their
scales, and in the coordinates of that Gaussian the true posterior has almost no funnel left. This
is the data-dependent non-centring of Christensen, Roberts and Sköld (2006), "Robust Markov chain
Monte Carlo methods for spatial generalized linear mixed models". It is only a change of variables:
a poor approximation costs time, not accuracy.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bfcompare.compiler import (
    Expr,
    NotGaussian,
    Program,
    add_all,
    ancestry,
    call,
    concatenate,
    constant,
    cut_at,
    degrees,
    effects,
    fixed_parts,
    flatten,
    linear,
    residuals,
    substitution,
    total,
)
from bfcompare.model.factors import Array, Draws, FactorGraph, Parameter
from bfcompare.reductions.conditional import FEWEST, Conditional, candidates, leaves_something
from bfcompare.reductions.reduction import (
    Deferred,
    Reduced,
    names,
    split_off,
    standard_normals,
    with_likelihood,
)
from bfcompare.smc.optimisation import derivatives
from bfcompare.smc.tuning import MOST_TEMPERED_DIMENSIONS

#: The likelihood's curvature is a dense matrix over the effects.
_MOST_EFFECTS = 1000
#: A curvature below this share of its row's and column's is rounding.
_ROUNDING = 1e-5
#: Added to every curvature, in units of the effects' posterior spread, so that none is zero.
_LEAST_CURVATURE = 1e-4


def recentre_latents(graph: FactorGraph) -> Deferred | None:
    if graph.size > MOST_TEMPERED_DIMENSIONS:
        return None  # its rough draws come from tempering
    if any(node.op in ("gaussian", "guide") for node in ancestry([graph.log_density])):
        return None  # the likelihood's curvature would cost more than it could save
    block = _with_other_effects(graph, latent_block(graph))
    inner = [parameter.coordinates for parameter in block]
    if not leaves_something(graph, block) or not (split := split_off(graph, block)):
        return None
    prior, likelihood = _prior_residuals(block), add_all([f.log_density for f in graph.factors])
    parts = sorted(effects(likelihood, inner), key=lambda part: -part.size)
    size, effect_size = sum(x.size for x in inner), sum(part.size for part in parts)
    # A few parameters make a funnel only if they are seen through nothing but a scale.
    funnel = effect_size <= size and any(part.args for part in parts)
    if not (0 < effect_size <= _MOST_EFFECTS and (size >= FEWEST or funnel)):
        return None
    if not fixed_parts([prior, *parts], inner):
        return None
    description = (
        f"Sampled in the units of a Laplace approximation, given the rest: {names(block)}."
    )

    def finish(rough: Draws) -> Reduced | None:
        if not (misfit := _quadratic(graph, likelihood, parts, rough.table(graph.parameters))):
            return None
        conditional = Conditional(graph, block, concatenate([prior, misfit]))
        return (
            _recentred(description, *split, block, conditional) if conditional.affordable else None
        )

    return Deferred(description, finish, hides_prior=True)


def _recentred(
    description: str,
    rest: FactorGraph,
    involved: Expr,
    block: list[Parameter],
    conditional: Conditional,
) -> Reduced:
    noise = standard_normals(block)
    placed, log_jacobian = conditional.placed(concatenate([p.coordinates for p in noise]))
    log_target = add_all([substitution(placed)(involved), log_jacobian])
    log_ratio = call("subtract", log_target, add_all([p.log_prior for p in noise]))
    part = replace(rest, parameters=(*rest.parameters, *noise))

    def lift(draws: Draws, _: np.random.Generator) -> Draws:
        program = Program([concatenate(list(map(flatten, placed.values())))], part.inputs)
        return draws.with_table(block, program(draws.table(part.parameters).T)[0].T)

    def project(draws: Draws) -> list[Draws]:
        whitened = conditional.whitened(concatenate(list(map(flatten, placed))))
        program = Program([whitened], [*rest.inputs, *placed])
        return [draws.with_table(noise, program(draws.table([*rest.parameters, *block]).T)[0].T)]

    part = with_likelihood(part, "what the approximation leaves out", log_ratio)
    return Reduced(description, (part,), lift, project, hides_prior=True)


def _quadratic(
    graph: FactorGraph, likelihood: Expr, parts: list[Expr], points: Array
) -> Expr | None:
    """Residuals whose squares approximate the log likelihood around these points' effects."""
    effect = concatenate([flatten(part) for part in parts])
    (values,) = Program([effect], graph.inputs)(points.T)
    centre, spread, typical = values.mean(axis=0), values.std(axis=0), np.median(points, axis=1)
    if not (spread > 0).all():  # an effect that is switched off has no curvature to measure
        return None
    (given_effects,), stand_ins = cut_at([likelihood], parts)
    program = Program([given_effects], [*stand_ins, *graph.inputs])

    def gradient(at: Array) -> Array:
        table = np.hstack([at.T, np.tile(typical, (at.shape[1], 1))])
        return program.gradient(table, [1.0]).T[: effect.size]

    (slope,), (curvature,) = derivatives(gradient, centre[:, None], np.diag(spread)[None])
    if not np.isfinite(curvature).all():
        return None
    root = _root(curvature)
    matrix, pull = root.T / spread, np.linalg.solve(root, slope)
    return call("subtract", linear(matrix, effect), constant(matrix @ centre + pull))


def _root(curvature: Array) -> Array:
    """A Cholesky factor of a nearby positive definite matrix, which keeps the zeros that it has."""
    scale = np.sqrt(np.abs(np.diag(curvature))) + 1e-3
    curvature = np.where(np.abs(curvature) < _ROUNDING * np.outer(scale, scale), 0, curvature)
    np.fill_diagonal(curvature, np.maximum(np.diag(curvature), 0))
    lift = _LEAST_CURVATURE - 1.01 * min(np.linalg.eigvalsh(curvature)[0], 0)
    return np.linalg.cholesky(curvature + lift * np.eye(len(curvature)))


def _prior_residuals(block: list[Parameter]) -> Expr:
    """A Gaussian prior's own. Any other bell-shaped prior of effects stands in as a Gaussian."""
    inputs, parts = [parameter.coordinates for parameter in block], []
    for parameter in block:
        try:
            parts.append(residuals(parameter.log_prior, inputs))
        except NotGaussian:
            standard, scaled = parameter.standard, parameter.value is not parameter.coordinates
            if not standard or not (scaled or standard.size >= FEWEST):
                raise
            parts.append(residuals(total(call("multiply", call("square", standard), -0.5)), inputs))
    return concatenate(parts)


def _with_other_effects(graph: FactorGraph, block: list[Parameter]) -> list[Parameter]:
    """Effects that multiply the block's make funnels of their own, so they are measured with it."""
    for parameter in candidates(graph):
        if (
            parameter not in block
            and parameter.standard is parameter.coordinates
            and parameter.size > 1
        ):
            inputs = [p.coordinates for p in [*block, parameter]]
            if all(degrees(p.value, inputs)[p.value] == 1 for p in [*block, parameter]):
                with suppress(NotGaussian):
                    _prior_residuals([*block, parameter])
                    block = [*block, parameter]
    return block


def latent_block(graph: FactorGraph) -> list[Parameter]:
    """Parameters with bell-shaped priors that enter linearly, and do not scale each other."""
    block: list[Parameter] = []
    straight: set[Expr] = set()
    for parameter in candidates(graph):
        inputs = [p.coordinates for p in [*block, parameter]]
        try:
            _prior_residuals([*block, parameter])
        except NotGaussian:
            continue
        now = {node for node, degree in degrees(graph.log_density, inputs).items() if degree == 1}
        if straight <= now:
            block, straight = [*block, parameter], now
    return block
