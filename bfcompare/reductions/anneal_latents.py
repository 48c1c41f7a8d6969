"""Anneal many latent values from a Gaussian approximation that follows the other parameters.

Crossed effects under a logistic likelihood, a volatility or a spatial field have no closed form,
but given their few scales they are close to Gaussian. That approximation gives a lower bound on
their integral, and so a rough posterior for the scales, as in INLA (Rue, Martino and Chopin, 2009).
Here it is only a guide: the estimate comes from draws of the scales and the latent values together,
weighed by the true density (``smc.hamiltonian``).

References
----------
Rue, H., Martino, S. and Chopin, N. (2009). Approximate Bayesian inference for latent Gaussian
models by using integrated nested Laplace approximations. Journal of the Royal Statistical Society
B, 71(2), 319-392.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bfcompare.compiler import NotSparse, Trait, apply, concatenate, flatten, is_concave, operation
from bfcompare.model.density import Density
from bfcompare.model.factors import Array, Draws, FactorGraph
from bfcompare.reductions.latent.field import Approximation, Field
from bfcompare.reductions.latent.sites import Summit, laplace, refitted
from bfcompare.reductions.non_centring import latent_block
from bfcompare.reductions.reduction import Deferred, Reduced, names, split_off, with_likelihood
from bfcompare.smc.optimisation import first_units, newton
from bfcompare.smc.work import Work, unreported

#: Fewer latent values than this are quicker to sample with the rest.
_FEWEST = 32
#: The guide has no gradient, so it cannot have many parameters.
_MOST_LEFT = 32
#: The guide is the mean over this many pairs of opposite, fixed draws.
_GUIDE_PAIRS = 2
#: The most rounds of fitting, each with this many steps for the sites and for the rest.
_ROUNDS, _STEPS = 12, 3
#: The rounds end when one gains less than this. The sites then get this many more steps.
_TOLERANCE, _LAST_STEPS = 0.2, 8
#: Two fits that are this many deviations apart are different modes. The lower one does not matter
#: if it is this many nats below.
_FAR_APART, _NEGLIGIBLE = 5.0, 15.0
#: How many draws from the prior give scales, and how many start a search for other modes.
_PRIOR_DRAWS, _STARTS = 32, 3


@dataclass(frozen=True)
class _Fit:
    approximation: Approximation
    #: The guide's mode, a square root of its covariance there, and its height.
    outer: Array
    factor: Array
    bound: float


def anneal_latents(graph: FactorGraph) -> Deferred | None:
    if graph.size < _FEWEST or any(p.discrete for p in graph.parameters):
        return None
    block = latent_block(graph)
    size = sum(p.size for p in block)
    if size < _FEWEST or graph.size - size > _MOST_LEFT or not (split := split_off(graph, block)):
        return None
    with suppress(NotSparse):
        field = Field(graph, block, *split)
        if field.density.program.differentiable and not field.density.program.noisy:
            description = f"Annealed from a Gaussian approximation, given the rest: {names(block)}."
            concave = is_concave(split[1], [p.coordinates for p in block])
            finish = partial(_fitted, description, graph, field, concave)
            return Deferred(description, finish, hides_prior=True, leaves=field.rest.parameters)
    return None


def _fitted(
    description: str, graph: FactorGraph, field: Field, concave: bool, rough: Draws
) -> Reduced | None:
    """None if no fit is found, or if there is more than one mode."""
    prior = Density(graph).draw(_PRIOR_DRAWS, np.random.default_rng(0))
    centre = np.median(prior, axis=1, keepdims=True)
    spread = np.diff(prior[~field.outer], axis=1)
    units = first_units(prior[field.outer], np.zeros(field.rest.size, dtype=bool))

    def summit(point: Array) -> Summit | None:
        return laplace(field, point[field.outer], point[~field.outer], spread)

    # Under vague priors the centre can be absurd, so zero is tried too.
    found = rough.table(graph.parameters)
    starts = [
        centre,
        0 * centre,
        *([np.median(found, axis=1, keepdims=True)] if found.size and field.rest.size else []),
    ]
    fits: list[_Fit] = []
    for start in starts:
        if start is starts[1] and fits:
            continue
        if (own := summit(start)) and (
            fit := _alternated(own.approximation, start[field.outer], units, fits)
        ):
            fits.append(fit)
    if not fits:
        return None
    best, *others = sorted(fits, key=lambda fit: -fit.bound)
    if any(
        fit.bound > best.bound - _NEGLIGIBLE and not _is_near(fit.outer, best) for fit in others
    ):
        return None
    approximation, _ = refitted(best.approximation, best.outer, _LAST_STEPS)
    if not concave and _has_other_modes(
        approximation, best.outer, prior[~field.outer][:, :_STARTS], spread
    ):
        return None
    return Reduced(
        description,
        (_guide(approximation),),
        hides_prior=True,
        peaks=field.rest.draws(best.outer),
        latents=approximation,
    )


def _alternated(
    approximation: Approximation, outer: Array, factor: Array, known: list[_Fit]
) -> _Fit | None:
    """Raise the bound in the sites and in the other parameters by turns. None if nothing is new."""
    approximation, bound = refitted(approximation, outer, _STEPS)
    for _ in range(_ROUNDS if len(outer) else 0):
        guide = _guide(approximation)
        unconstrained = replace(
            guide, factors=tuple(f for f in guide.factors if f.role != "constraint")
        )
        work = Work(Density(unconstrained), unreported, None, multiple=np.inf)
        peaks = newton(outer, factor[None], 1.0, work, most_steps=_STEPS)
        outer, (factor,), before = peaks.points, peaks.factors, bound
        if any(_is_near(outer, fit) for fit in known):
            return None
        approximation, bound = refitted(approximation, outer, _STEPS)
        if bound < before + _TOLERANCE:
            break
    return _Fit(approximation, outer, factor, bound) if np.isfinite(bound) else None


def _is_near(outer: Array, fit: _Fit) -> bool:
    return bool(
        np.square(np.linalg.solve(fit.factor, outer - fit.outer)).sum() < _FAR_APART**2 + len(outer)
    )


def _has_other_modes(
    approximation: Approximation, outer: Array, starts: Array, spread: Array
) -> bool:
    """Whether climbs from the prior, or from the mirror image, end somewhere else that is high."""
    field, conditioned = approximation.field, approximation.given(outer)
    mean = conditioned.gaussians.place(np.zeros((field.size, 1)))
    deviations = (
        conditioned.gaussians.place(
            np.random.default_rng(0).standard_normal((field.size, _PRIOR_DRAWS))
        )
        - mean
    )
    own, *others = (
        laplace(field, outer, x[:, None], spread) for x in np.hstack([mean, -mean, starts]).T
    )
    return not own or any(
        other.settled
        and other.height > own.height - _NEGLIGIBLE - field.size
        and (np.abs(other.point - own.point)[:, 0] > _FAR_APART / 2 * deviations.std(axis=1)).any()
        for other in others
        if other
    )


def _guide(approximation: Approximation) -> FactorGraph:
    """The other parameters, with the lower bound on the field's integral as a factor."""
    field = approximation.field
    if not field.rest.parameters:
        return field.rest
    halves = np.random.default_rng(1).standard_normal((_GUIDE_PAIRS, field.size, 1))

    def bound(outer: Array) -> Array:
        chunks = (
            outer[i : i + approximation.chunk].T for i in range(0, len(outer), approximation.chunk)
        )
        return np.hstack(
            [
                np.mean(
                    [
                        given.own_excess(np.broadcast_to(noise, (field.size, given.outer.shape[1])))
                        for noise in (*halves, *-halves)
                    ],
                    axis=0,
                )
                for given in map(approximation.given, chunks)
            ]
            or [np.empty(0)]
        )

    cost = approximation.cost + (2 * _GUIDE_PAIRS - 2) * approximation.evaluation_cost
    calls = 2 * _GUIDE_PAIRS * field.density.program.calls
    guide = operation("guide", bound, None, lambda _: cost, Trait.MARGINAL, calls=calls)
    outer = concatenate(list(map(flatten, field.rest.inputs)))
    return with_likelihood(field.rest, "the lower bound", apply(guide, [outer]))
