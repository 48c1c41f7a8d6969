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

from bfcompare.compiler import NotSparse, is_concave
from bfcompare.model.density import Density
from bfcompare.model.factors import Array, Draws, FactorGraph
from bfcompare.reductions.latent.field import Anchors, Approximation, Field
from bfcompare.reductions.latent.guide import guide, steadied_guide
from bfcompare.reductions.latent.sites import laplace, refitted
from bfcompare.reductions.marginalise_groups import marginalise_groups
from bfcompare.reductions.non_centring import latent_block
from bfcompare.reductions.reduction import Deferred, Reduced, names, split_off
from bfcompare.smc.optimisation import first_units, newton
from bfcompare.smc.tuning import MOST_TEMPERED_DIMENSIONS
from bfcompare.smc.work import Work, unreported

#: Fewer latent values than this are quicker to sample with the rest.
_FEWEST = 36
#: The guide has no gradient, so it cannot have many parameters.
_MOST_LEFT = 32
#: The most rounds of fitting, each with this many steps for the sites and for the rest.
_ROUNDS, _STEPS = 12, 3
#: The rounds end when one gains less than this. The sites then get this many more steps, with
#: this multiple of the usual draws.
_TOLERANCE, _LAST_STEPS, _LAST_EFFORT = 0.2, 8, 8
#: Independent groups are better integrated one by one if there are more than this many, or if the
#: approximation leaves more than this variance in the log weights.
_MOST_GROUPS, _MOST_VARIANCE_FOR_GROUPS = 1000, 1.0
#: That is, unless it would leave more parameters than this.
_MOST_LEFT_BY_GROUPS = 12
#: The most anchors, and the most that they may add to the cost of a draw, as a multiple of it.
_MOST_ANCHORS, _ANCHORS_COST = 16, 3.0
#: They lie this many of the guide's deviations from its mode.
_REACH = 4.0
#: Two fits that are this many deviations apart are different modes. The lower one does not matter
#: if it is this many nats below.
_FAR_APART, _NEGLIGIBLE = 5.0, 15.0
#: A guide that is this many nats too low at a mode would hide it.
_LOOSE = 6.0
#: A start is absurd if it is this many nats lower than another for each latent value.
_ABSURD = 100.0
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
    if size == graph.size <= MOST_TEMPERED_DIMENSIONS:
        return None  # one fitted proposal covers them all as well, and needs no gradients
    rival = marginalise_groups(graph)
    has_rival = rival and sum(p.size for p in rival.leaves or ()) <= _MOST_LEFT_BY_GROUPS
    if has_rival and size > _MOST_GROUPS:
        return None
    with suppress(NotSparse):
        field = Field(graph, block, *split)
        if field.density.program.differentiable and not field.density.program.noisy:
            description = f"Annealed from a Gaussian approximation, given the rest: {names(block)}."
            concave = is_concave(split[1], [p.coordinates for p in block])
            most_variance = _MOST_VARIANCE_FOR_GROUPS if has_rival else np.inf
            finish = partial(_fitted, description, graph, field, concave, most_variance)
            return Deferred(description, finish, hides_prior=True, leaves=field.rest.parameters)
    return None


def _fitted(
    description: str,
    graph: FactorGraph,
    field: Field,
    concave: bool,
    most_variance: float,
    rough: Draws,
) -> Reduced | None:
    """None if no fit is found, or if it has a mode that the approximation would hide."""
    prior = Density(graph).draw(_PRIOR_DRAWS, np.random.default_rng(0))
    if not (fits := _fits(field, prior, rough.table(graph.parameters))):
        return None
    best, peaks = fits[0], np.hstack([fit.outer for fit in fits])
    # The guide can find a second mode only if the best one's sites serve there too.
    seen = (
        np.add(*Density(_unconstrained(guide(best.approximation)))(peaks)) if fits[1:] else [np.inf]
    )
    if any(
        fit.bound > max(best.bound - _NEGLIGIBLE, own + _LOOSE)
        for fit, own in zip(fits, seen, strict=True)
    ):
        return None
    approximation, _ = refitted(best.approximation, best.outer, _LAST_STEPS, _LAST_EFFORT)
    if not concave and _has_other_modes(approximation, best.outer, prior[~field.outer]):
        return None
    approximation = _anchored(approximation, best.outer, best.factor)
    if most_variance < np.inf and not _worst_variance(approximation, best) < most_variance:
        return None
    part = steadied_guide(approximation, best.outer, best.factor)
    return Reduced(
        description, (part,), hides_prior=True, peaks=part.draws(peaks), latents=approximation
    )


def _fits(field: Field, prior: Array, rough: Array) -> list[_Fit]:
    """From the prior's centre and from the rough points, the best first.

    Under vague priors the centre can be absurd, so zero takes its place if it fails.
    """
    centre, fits = np.median(prior, axis=1, keepdims=True), list[_Fit]()
    units = first_units(prior[field.outer], np.zeros(field.rest.size, dtype=bool))

    def add(start: Array) -> None:
        summit = laplace(field, start[field.outer], start[~field.outer], prior[~field.outer])
        if summit and (fit := _alternated(summit.approximation, start[field.outer], units, fits)):
            fits.append(fit)

    options = np.hstack([centre, 0 * centre])
    heights = field.density(options[~field.outer], field.density.given(options[field.outer]))
    if heights[0] > heights[1] - _ABSURD * field.size:
        add(centre)
    if not fits:
        add(0 * centre)
    if rough.size and (field.rest.size or not fits):
        add(np.median(rough, axis=1, keepdims=True))
    return sorted(fits, key=lambda fit: -fit.bound)


def _alternated(
    approximation: Approximation, outer: Array, factor: Array, known: list[_Fit]
) -> _Fit | None:
    """Raise the bound in the sites and in the other parameters by turns. None if nothing is new."""
    approximation, bound = refitted(approximation, outer, _STEPS)
    for _ in range(_ROUNDS if len(outer) else 0):
        work = Work(
            Density(_unconstrained(guide(approximation))), unreported, None, multiple=np.inf
        )
        peaks = newton(outer, factor[None], 1.0, work, most_steps=_STEPS)
        outer, (factor,), before = peaks.points, peaks.factors, bound
        if any(_is_near(outer, fit) for fit in known):
            return None
        approximation, bound = refitted(approximation, outer, _STEPS)
        if bound < before + _TOLERANCE:
            break
    return _Fit(approximation, outer, factor, bound) if np.isfinite(bound) else None


def _anchored(approximation: Approximation, centre: Array, factor: Array) -> Approximation:
    """With sites for the tails too, if those would not make each draw much dearer."""
    count = 2 * len(centre)
    if (
        not 0 < count <= _MOST_ANCHORS
        or count * approximation.sites_cost > _ANCHORS_COST * approximation.cost
    ):
        return approximation
    # Along the principal axes of the correlations, which do not depend on the units.
    spreads = np.linalg.norm(factor, axis=1, keepdims=True)
    axes, lengths, _ = np.linalg.svd(factor / spreads)
    reach, sites = _REACH * spreads * axes * lengths, []
    for offset in np.hstack([reach, -reach]).T[..., None]:
        halfway, _ = refitted(approximation, centre + offset / 2, 1)
        sites.append(refitted(halfway, centre + offset, _STEPS)[0].sites)
    return approximation.field.approximation(approximation.sites, Anchors(centre, reach, sites))


def _worst_variance(approximation: Approximation, fit: _Fit) -> float:
    """Of the log weights, at the guide's mode and in its tails."""
    noise = np.random.default_rng(0).standard_normal((approximation.field.size, 2 * _PRIOR_DRAWS))
    points = fit.outer + _REACH * np.hstack([0 * fit.outer, fit.factor, -fit.factor])
    return np.max([approximation.given(x[:, None]).own_excess(noise).var() for x in points.T])


def _is_near(outer: Array, fit: _Fit) -> bool:
    return bool(
        np.square(np.linalg.solve(fit.factor, outer - fit.outer)).sum() < _FAR_APART**2 + len(outer)
    )


def _has_other_modes(approximation: Approximation, outer: Array, prior: Array) -> bool:
    """Whether climbs from the prior, or from the mirror image, end somewhere else that is high."""
    field, gaussians = approximation.field, approximation.given(outer).gaussians
    draws = gaussians.place(np.random.default_rng(0).standard_normal(prior.shape))
    mean, reach = (
        draws.mean(axis=1, keepdims=True),
        _FAR_APART / 2 * draws.std(axis=1, keepdims=True),
    )
    starts = np.hstack([mean, -mean, prior[:, :_STARTS]])
    own, *others = (laplace(field, outer, start[:, None], prior) for start in starts.T)
    if not own:
        return True
    high = (
        x for x in others if x and x.settled and x.height > own.height - _NEGLIGIBLE - field.size
    )
    return any((np.abs(other.point - own.point) > reach).any() for other in high)


def _unconstrained(graph: FactorGraph) -> FactorGraph:
    return replace(graph, factors=tuple(f for f in graph.factors if f.role != "constraint"))
