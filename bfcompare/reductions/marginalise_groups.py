"""Integrate out, one by one, group effects that are independent given the rest.

Given the other parameters, the integral over every subject's effect is a product of one-dimensional
integrals. Each is estimated without bias (``group_integrals``), so their product is unbiased too,
and the sampler can use it in place of the true density and still be exact. This is the
pseudo-marginal approach of Andrieu and Roberts (2009), "The pseudo-marginal approach for efficient
Monte Carlo computations". The effects are drawn afterwards, from among their weighted nodes.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from bfcompare.compiler import (
    Entangled,
    Expr,
    Program,
    Trait,
    apply,
    logsumexp,
    operation,
    take,
)
from bfcompare.model.density import Density, slope_to_walls
from bfcompare.model.factors import Array, Draws, FactorGraph, Parameter, depends_on
from bfcompare.reductions.group_integrals import Integrands, Located, hashed_shifts, in_chunks
from bfcompare.reductions.reduction import Deferred, Reduced, names, split_off, with_likelihood
from bfcompare.smc.optimisation import nearest_modes, newton, towards_the_centre
from bfcompare.smc.tuning import WEAK_PRIOR_POWER
from bfcompare.smc.work import Work, unreported

#: Fewer groups than this are quicker to sample.
_FEWEST_GROUPS = 36
#: Every evaluation is dear, so what is left must be few parameters, and few for each group.
_MOST_LEFT, _GROUPS_PER_PARAMETER = 32, 4
#: The numbers of nodes to try. The first is used whose noise, as a variance of the log density, is
#: below the first figure; and the last, if it is below the second.
_NODES, _LITTLE_NOISE, _MOST_NOISE = (8, 12, 16, 24, 32, 48, 64), 0.03, 0.5
#: The most rough points to climb from.
_MOST_PEAKS = 3
#: A peak this many nats below the highest is a climb that got nowhere.
_FAR_BELOW = 100.0
#: Each integrand is located from this many prior draws. The groups are sampled after all if one
#: ends this many widths from the others, and within this many nats of their height.
_STARTS, _FAR_APART, _NEGLIGIBLE = 8, 8.0, 7.0
#: How many entries of a table of nodes to hold at once, which keeps it in cache.
_IN_CACHE = 100_000


def marginalise_groups(graph: FactorGraph) -> Deferred | None:
    walls = [slope_to_walls(graph), *(factor.log_density for factor in graph.with_role("fold"))]
    arrays = (p for p in graph.parameters if p.size >= _FEWEST_GROUPS and p.draw and not p.discrete)
    for effects in sorted(arrays, key=lambda p: -p.size):
        if any(depends_on(wall, [effects]) for wall in walls) or not (
            split := split_off(graph, [effects])
        ):
            continue
        rest, involved = split
        # The noise is averaged over the parameters that are left, so there must be one.
        few = 0 < rest.size <= min(_MOST_LEFT, effects.size / _GROUPS_PER_PARAMETER)
        if not few or any(p.discrete for p in rest.parameters):
            continue
        with suppress(Entangled):
            if (trial := Integrands(involved, effects.coordinates, _NODES[1])).usable:
                description = f"Integrated out, one group at a time: {names([effects])}."
                finish = partial(_fitted, description, graph, effects, rest, involved, trial)
                return Deferred(description, finish, hides_prior=True, leaves=rest.parameters)
    return None


def _fitted(
    description: str,
    graph: FactorGraph,
    effects: Parameter,
    rest: FactorGraph,
    involved: Expr,
    trial: Integrands,
    rough: Draws,
) -> Reduced | None:
    """With a start and a number of nodes that suit the neighbourhood of these points."""
    rng = np.random.default_rng(0)
    prior = graph.draws(Density(graph).draw(8 * _STARTS, rng))
    anywhere = _first_guess((rough if rough.count else prior).table([effects]))
    peaks = _marginal_peaks(_with_groups(rest, trial, anywhere), rough, prior)
    given = Program(trial.given, rest.inputs)(peaks.T[:1])
    start = trial.locate(given, anywhere)
    others = trial.locate(given, Located(prior.table([effects]).T[:_STARTS], start.width))
    if _has_other_modes(trial, given, start, others):
        return None
    for nodes in _NODES:
        integrands = Integrands(involved, effects.coordinates, nodes)
        _, logs = integrands.weighted_nodes(given, start, rng.random((_STARTS, effects.size)))
        if (noise := logsumexp(logs, (1,)).var(axis=0, ddof=1).sum()) < _LITTLE_NOISE:
            break
    if not noise < _MOST_NOISE:
        return None
    lift = partial(_with_effects, rest, effects, integrands, start)
    part = _with_groups(rest, integrands, start)
    return Reduced(description, (part,), lift, hides_prior=True, peaks=rest.draws(peaks))


def _first_guess(effects: Array) -> Located:
    """Where the integrands are first looked for. The spread among groups suggests their width."""
    centre = np.median(effects, axis=1)[None]
    return Located(centre, np.full(centre.shape, effects.std() or 1.0))


def _marginal_peaks(part: FactorGraph, rough: Draws, prior: Draws) -> Array:
    """The modes nearest to some rough points, the highest first.

    Under vague priors those and the prior's centre can both be absurd, so one climb is from zero.
    The last goes by way of the likelihood's own maximum, as in the mode search.
    """
    work, draws = Work(Density(part), unreported, None), prior.table(part.parameters)
    ends = np.hstack([np.zeros((part.size, 1)), rough.table(part.parameters)[:, :_MOST_PEAKS]])
    starts = towards_the_centre(ends, draws, work)
    found = nearest_modes(starts, draws, work)
    top = [np.add(*work.evaluate(found.points)).argmax()]
    fitting = newton(found.points[:, top], found.factors[top], WEAK_PRIOR_POWER, work)
    peaks = np.hstack([found.points, newton(fitting.points, fitting.factors, 1.0, work).points])
    heights = np.add(*work.evaluate(peaks))
    order = np.argsort(-heights)
    return peaks[:, order[heights[order] >= heights.max() - _FAR_BELOW]]


def _has_other_modes(
    integrands: Integrands, given: list[Array], start: Located, others: Located
) -> bool:
    middle = np.full(others.centre.shape, 0.5)
    own, found = (
        integrands.weighted_nodes(given, at, middle[: len(at.centre)])[1][:, integrands.nodes // 2]
        for at in (start, others)
    )
    far = (
        np.abs(others.centre - start.centre)
        > _FAR_APART * np.minimum(start.width, others.width) + 2 * start.width
    )
    return bool((far & (found > own - _NEGLIGIBLE)).any())


def _with_groups(rest: FactorGraph, integrands: Integrands, start: Located) -> FactorGraph:
    """The other parameters, with the log of the product of the groups' integrals as a factor."""
    chunk = max(1, _IN_CACHE // integrands.size)

    def log_product(seeds: Array, *given: Array) -> Array:
        shifts = hashed_shifts(seeds, integrands.groups)
        _, logs = integrands.weighted_nodes(given, integrands.locate(given, start), shifts)
        return logsumexp(logs, (1,)).sum(axis=1)

    def slopes(_: Array, *given: Array) -> list[Array | None]:
        return integrands.gradient(given, integrands.locate(given, start))

    def pullback(wanted: Sequence[int], g: Array, _: Array, *args: Array) -> list[Array | None]:
        parts = [None, *zip(*in_chunks(slopes, args, chunk), strict=True)]
        joined = (
            np.concatenate(own) if (own := parts[i]) and own[0] is not None else None
            for i in wanted
        )
        return [None if x is None else (x.T * g).T for x in joined]

    integral = operation(
        "groups",
        lambda *args: np.concatenate(in_chunks(log_product, args, chunk)),
        pullback,
        lambda _: integrands.cost,
        Trait.NOISY | Trait.MARGINAL,
        calls=integrands.calls,
    )
    # A scale is the best seed, as no later reduction will want to take it for an effect.
    seed = max(rest.parameters, key=lambda p: p.value.positive)
    seeds = take(seed.coordinates, np.array(0))
    return with_likelihood(
        rest, "the groups' integrals", apply(integral, [seeds, *integrands.given])
    )


def _with_effects(
    rest: FactorGraph,
    effects: Parameter,
    integrands: Integrands,
    start: Located,
    draws: Draws,
    rng: np.random.Generator,
) -> Draws:
    """Draw each effect from among its nodes, by their weights. Copies of a draw share the nodes."""
    points = draws.table(rest.parameters).T
    drawn, program = np.empty((draws.count, effects.size)), Program(integrands.given, rest.inputs)
    distinct, copy_of = np.unique(points, axis=0, return_inverse=True)
    chunk = max(1, _IN_CACHE // integrands.size)
    for first in range(0, len(distinct), chunk):
        given = program(distinct[first : first + chunk])
        shifts = rng.random((len(given[0]), effects.size))
        nodes, logs = integrands.weighted_nodes(given, integrands.locate(given, start), shifts)
        below = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
        for row in np.flatnonzero((copy_of >= first) & (copy_of < first + chunk)):
            own = copy_of[row] - first
            picked = (below[own, :-1] < rng.random(effects.size) * below[own, -1]).sum(axis=0)
            drawn[row] = nodes[own, picked, np.arange(effects.size)]
    return draws.with_table([effects], drawn.T)
