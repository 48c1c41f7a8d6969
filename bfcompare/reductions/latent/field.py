"""A block of latent values, and its Gaussian approximation given the other parameters.

The terms that are Gaussian in the block are kept as they are, so the approximation follows the
scales exactly. Every other term sees the block through some linear predictors, and is replaced by
a parabola in each, called a *site* as in expectation propagation (Minka, 2001).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bfcompare.compiler import (
    Expr,
    NotSparse,
    Partial,
    Program,
    add_all,
    apply,
    concatenate,
    cut_at,
    flatten,
    linear_form,
    predictors,
    sorted_terms,
)
from bfcompare.model.factors import Array, FactorGraph, Parameter
from bfcompare.reductions.sparse.cholesky import Elimination
from bfcompare.reductions.sparse.gaussian import Gaussians, SparseGaussian
from bfcompare.reductions.sparse.quadratic import pattern, quadratic
from bfcompare.smc.hamiltonian.moves import log_standard_normal
from bfcompare.smc.tuning import GRADIENT_COST, MOVE_COST, MOVED_NUMBERS

#: The particles that move together hold at most this many numbers in their factorisations.
_MOST_NUMBERS = 4e6
#: Fewer particles than the first leave Python's own time to dominate. More leave the cache.
_FEWEST_PARTICLES, _MOST_PARTICLES = 32, 512


@dataclass(frozen=True)
class Sites:
    """The parabolas ``pulls * x - weights * x**2 / 2``, one for each predictor."""

    weights: Array
    pulls: Array

    def towards(self, other: "Sites", share: float) -> "Sites":
        return Sites(
            self.weights + share * (other.weights - self.weights),
            self.pulls + share * (other.pulls - self.pulls),
        )


class Field:
    """`involved` is the sum of the terms of the graph that depend on the block."""

    def __init__(
        self, graph: FactorGraph, block: Sequence[Parameter], rest: FactorGraph, involved: Expr
    ) -> None:
        self.block, self.rest = [p for p in graph.parameters if p in block], rest
        self.outer, inner = ~graph.rows_of(block), [p.coordinates for p in self.block]
        terms = sorted_terms(involved, inner)
        curved = add_all([apply("sum", [flatten(x)], (1,)) for x in terms.other])
        if not (found := predictors(curved, inner)):
            raise NotSparse
        at_sites = concatenate(list(map(flatten, found)))
        (of_sites,), stand_ins = cut_at([curved], found)
        self.density = Partial(involved, inner, rest.inputs)
        self.predictors = Partial(at_sites, inner, rest.inputs)
        self.likelihood = Partial(of_sites, stand_ins, rest.inputs)

        form = linear_form(
            concatenate([*terms.residuals, *map(flatten, terms.linear), at_sites]), inner
        )
        squared, exact = sum(x.size for x in terms.residuals), form.matrix.shape[0] - at_sites.size
        self._sites = replace(form, matrix=form.matrix[exact:])
        weights = (np.arange(exact) < squared).astype(float)
        self._exact = quadratic(replace(form, matrix=form.matrix[:exact]), weights, 1 - weights)
        self._elimination = Elimination(
            pattern(replace(form, matrix=form.matrix[:squared])) + pattern(self._sites)
        )
        self.factors = Program([form.factors], rest.inputs)
        self.outer_density = Program([rest.log_density], rest.inputs)
        self.size = self._elimination.size

    def approximation(self, sites: Sites) -> "Approximation":
        parts = [self._exact, quadratic(self._sites, sites.weights, sites.pulls)]
        return Approximation(
            self, sites, SparseGaussian(self._elimination, self._sites.basis, parts)
        )


class Approximation:
    """The field with its sites chosen, as the sampler's `Latents`."""

    def __init__(self, field: Field, sites: Sites, gaussian: SparseGaussian) -> None:
        self.field, self.sites, self.outer, self._gaussian = field, sites, field.outer, gaussian
        density, elimination = field.density, gaussian.elimination
        # With no other parameters there is one factorisation, and its solves are matrix products.
        self._shared = (
            None if field.rest.parameters else gaussian.at(field.factors(np.empty((1, 0)))[0].T)
        )
        solving = elimination.shared_solving_cost if self._shared else elimination.solving_cost
        self.evaluation_cost = density.program.cost + solving + MOVE_COST * field.size
        self.cost = (
            self.evaluation_cost
            + solving
            + (0 if self._shared else gaussian.cost + field.factors.cost + density.given_cost)
        )
        self.slope_cost = (
            self.evaluation_cost + (GRADIENT_COST - 1) * density.program.cost + solving
        )
        wanted = max(MOVED_NUMBERS // field.size, density.program.gradient_chunk, _FEWEST_PARTICLES)
        room = np.inf if self._shared else _MOST_NUMBERS / elimination.slots
        self.chunk = int(np.clip(min(wanted, room), 1, _MOST_PARTICLES))

    def given(self, outer: Array) -> "Conditioned":
        own = outer if len(outer) else outer[:, :1]
        gaussians = self._shared or self._gaussian.at(
            np.ascontiguousarray(self.field.factors(own.T)[0].T)
        )
        (log_outer,) = self.field.outer_density(own.T)
        return Conditioned(self.field, outer, gaussians, self.field.density.given(own), log_outer)


@dataclass(frozen=True)
class Conditioned:
    """The whole density, at some values of the other parameters, as a function of white noise."""

    field: Field
    outer: Array
    gaussians: Gaussians
    given: list[Array]
    #: The terms that are free of the block.
    log_outer: Array

    def excess(self, noise: Array) -> Array:
        return self.log_outer + self.own_excess(noise)

    def own_excess(self, noise: Array) -> Array:
        heights = self.field.density(self.gaussians.place(noise), self.given)
        return heights + self.gaussians.log_jacobian - log_standard_normal(noise)

    def with_slope(self, noise: Array) -> tuple[Array, Array]:
        heights, gradient = self.field.density.with_gradient(
            self.gaussians.place(noise), self.given
        )
        excess = heights + self.log_outer + self.gaussians.log_jacobian - log_standard_normal(noise)
        return excess, self.gaussians.pull(gradient) + noise

    def points(self, noise: Array) -> Array:
        points = np.empty((len(self.field.outer), noise.shape[1]))
        points[self.field.outer], points[~self.field.outer] = (
            self.outer,
            self.gaussians.place(noise),
        )
        return points
