"""Start from a Laplace approximation when the posterior provably has one mode.

Tempering from the prior is a search for modes. A generalised linear model needs no search, since
its log density is concave. Newton's method finds its mode and curvature (Tierney and Kadane, 1986,
"Accurate approximations for posterior moments and marginal densities"), and in the coordinates of
that Gaussian there is little covariance left to estimate. It is only a change of variables: the
sampler still measures whatever the approximation leaves out.
"""

import numpy as np

from bfcompare.compiler import (
    add_all,
    call,
    concatenate,
    constant,
    is_concave,
    linear,
    reshape,
    substitution,
    take,
)
from bfcompare.model.density import Density
from bfcompare.model.factors import Draws, Factor, FactorGraph
from bfcompare.reductions.reduction import Reduced, standard_normals
from bfcompare.smc.optimisation import laplace_approximation

#: One parameter has no covariance to estimate, and more than the most would not fit in memory.
_FEWEST, _MOST = 2, 1000


def start_from_laplace(graph: FactorGraph) -> Reduced | None:
    if (
        graph.unimodal
        or not _FEWEST <= graph.size <= _MOST
        or any(p.discrete for p in graph.parameters)
    ):
        return None
    if not is_concave(graph.log_density, graph.inputs):
        return None
    if not (found := laplace_approximation(Density(graph))):
        return None
    mode, factor = found
    standard = standard_normals(graph.parameters)
    placed = call("add", linear(factor, concatenate([p.coordinates for p in standard])), mode)
    positions = graph.draws(np.arange(graph.size)[:, None]).blocks
    put = substitution(
        {x: reshape(take(placed, positions[x][:, 0]), x.shape) for x in graph.inputs}
    )
    log_target = add_all([put(graph.log_density), constant(np.linalg.slogdet(factor)[1])])
    log_ratio = call("subtract", log_target, add_all([p.log_prior for p in standard]))

    def lift(draws: Draws, _: np.random.Generator) -> Draws:
        return draws.with_table(graph.parameters, mode[:, None] + factor @ draws.table(standard))

    def project(draws: Draws) -> list[Draws]:
        offsets = draws.table(graph.parameters) - mode[:, None]
        return [draws.with_table(standard, np.linalg.solve(factor, offsets))]

    rest = Factor("what the approximation leaves out", log_ratio, "likelihood")
    return Reduced(
        "The log density is concave, so sampling starts from its Laplace approximation.",
        (FactorGraph(standard, (rest,), unimodal=True),),
        lift,
        project,
    )
