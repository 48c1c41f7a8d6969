"""Tune an annealer on trial runs, and then draw from it in rounds until the error is small.

Every choice for a round is made before the round begins, so each is unbiased.
"""

from dataclasses import replace

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.diagnostics import has_heavy_tail, pareto_k
from bfcompare.smc.hamiltonian.annealing import Annealer, Latents
from bfcompare.smc.hamiltonian.moves import chains_at, hamiltonian_move
from bfcompare.smc.importance import ImportanceSample, block_size, in_blocks
from bfcompare.smc.proposal.fit import Proposal, fit_proposal
from bfcompare.smc.refinement import Goal, combined
from bfcompare.smc.sample import Array, Sample, pooled
from bfcompare.smc.work import Work


def annealed_sample(
    latents: Latents,
    outer: tuple[Sample, Work] | None,
    goal: Goal,
    work: Work,
    rng: np.random.Generator,
) -> tuple[Annealer, ImportanceSample]:
    """`outer` has rough draws of the outer coordinates, and the work of a density over them."""
    proposal = _fitted(*outer, tuning.GUIDE_WIDENING, rng) if outer else None
    annealer = _tuned(Annealer(latents, proposal), work, rng)
    size, count = block_size(tuning.FIRST_ANNEALED_DRAWS), tuning.FIRST_ANNEALED_DRAWS
    spent, total = 0.0, None
    while True:
        # A first round that is poor may only show that the guide was.
        is_fair = bool(total or not outer)
        latest = in_blocks(
            annealer.weighted_draws, count, size, annealer.cost, work, rng, latents.chunk
        )
        work.spend(latest.count * (1 + annealer.gradients))
        spent, total = spent + latest.count * annealer.cost, combined(total, latest)
        missing = _draws_missing(total, goal, spent, annealer.cost, work)
        if not missing or latest.log_z == -np.inf:
            return annealer, total
        efficiency, before = latest.ess / latest.count, annealer
        if outer:
            outer = _with_draws(outer[0], latest, latents), outer[1]
            annealer = replace(annealer, proposal=_fitted(*outer, tuning.REFIT_WIDENING, rng))
        if is_fair and _needs_more_moves(latest):
            annealer = replace(
                annealer, moves=max(2 * annealer.moves, tuning.FEWEST_REMEDIAL_MOVES)
            )
        growth = tuning.FAIR_GROWTH if efficiency > tuning.FAIR_EFFICIENCY else tuning.POOR_GROWTH
        grown = min(missing, growth * total.count) * before.cost / annealer.cost
        count = max(int(grown), tuning.FIRST_ANNEALED_DRAWS)


def _needs_more_moves(latest: ImportanceSample) -> bool:
    """Weights whose variance is barely finite give an error that is too small."""
    efficiency = latest.ess / latest.count
    if efficiency < tuning.ANNEALED_EFFICIENCY or has_heavy_tail(latest):
        return True
    return efficiency < tuning.UNEVEN_EFFICIENCY and pareto_k(latest) > tuning.FINITE_VARIANCE_K


def _draws_missing(
    total: ImportanceSample, goal: Goal, spent: float, cost: float, work: Work
) -> float:
    """Each draw is dear, so unless the user set a target, an error that will do ends it early."""

    def to_reach(mcse: float, budget: float) -> float:
        wanted = tuning.DRAWS_MARGIN * total.count * (total.mcse / mcse) ** 2 * (total.mcse > mcse)
        wanted = max(
            wanted,
            (total.ess < tuning.ANNEALED_ESS or has_heavy_tail(total))
            * tuning.HEAVY_TAIL_GROWTH
            * total.count,
        )
        affordable = (work.multiple * budget - spent) / cost
        return max(min(wanted - total.count, affordable), 0) * (affordable > total.count / 8)

    # Weights that stay dominated by a few draws will be flagged whatever is spent.
    if spent > work.multiple * tuning.PATIENCE and (
        total.ess < tuning.HOPELESS_SHARE * total.count or has_heavy_tail(total)
    ):
        return 0
    needed = max(goal.mcse, tuning.FAIR_MCSE * goal.generous)
    return max(
        to_reach(goal.mcse, tuning.CHEAP_ANNEALING_COST), to_reach(needed, tuning.ANNEALING_BUDGET)
    )


def _with_draws(sample: Sample, latest: ImportanceSample, latents: Latents) -> Sample:
    """The guide's draws count for about as many as would fit a covariance."""
    drawn, dimension = latest.sample(), len(sample.points)
    enough = max(tuning.ESS_PER_COVARIANCE_ENTRY * dimension**2, drawn.ess, tuning.USABLE_ESS)
    return pooled(
        replace(sample, ess=min(sample.ess, enough)), drawn.moved_to(drawn.points[latents.outer])
    )


def _fitted(sample: Sample, work: Work, widening: float, rng: np.random.Generator) -> Proposal:
    """A lower bound is loosest in the tails, so a proposal that comes from one is too narrow."""
    proposal = fit_proposal(sample, work, rng, flexible=True)
    return proposal.scaled(1 + widening / len(sample.points))


def _tuned(annealer: Annealer, work: Work, rng: np.random.Generator) -> Annealer:
    """With a step that most moves accept, and the number of moves that is most efficient."""
    count, step = tuning.TRIAL_CHAINS, annealer.step
    target = annealer.latents.given(annealer.outer_draws(1, count, rng)[0])
    chains, path = chains_at(annealer.noise(count, rng), target), []
    for trial in range(tuning.TRIAL_MOVES):
        annealer = replace(annealer, step=step)
        chains, chances = hamiltonian_move(
            chains, target, tuning.TRIAL_POWER, step, annealer.leaps, rng
        )
        rate = chances[np.isfinite(chains.excess)].sum() / max(np.isfinite(chains.excess).sum(), 1)
        step = min(
            step * np.exp(tuning.ADAPTATION_RATE * (rate - tuning.HAMILTONIAN_ACCEPTANCE)),
            tuning.LONGEST_ANGLE,
        )
        path.append(chains.excess)
        work.spend(count * annealer.leaps)
        work.report("tuning", trial / tuning.TRIAL_MOVES)
    annealer = replace(annealer, step=step)

    fresh = [target.excess(annealer.noise(count, rng)) for _ in range(2)]
    return _most_efficient(
        annealer, _variance(fresh[0] - fresh[1]) / 2, np.array(path[len(path) // 3 :])
    )


def _most_efficient(annealer: Annealer, variance: float, path: Array) -> Annealer:
    """From the `variance` of the excess at fresh draws, and its `path` along some chains."""
    path = path[:, np.isfinite(path).all(axis=0)]
    jumps = np.median(np.square(np.diff(path, axis=0)).mean(axis=0)) / 2 if path.size else variance
    # Along the way the excess has about this variance, and forgets it in so many moves.
    along = np.clip(variance, jumps, tuning.MOST_VARIANCE_TO_JUMPS * jumps)
    memory = 2 * along / jumps - 1 if jumps else 1
    outer = annealer.latents.outer.sum()
    efficiency = (
        tuning.OUTER_EFFICIENCY * np.exp(-tuning.OUTER_LOSS * outer)
        if outer
        else tuning.GOOD_EFFICIENCY
    )

    def cost_of_precision(option: Annealer) -> float:
        of_logs = along * min(1, memory / (option.moves + 1)) if option.moves else variance
        if of_logs > tuning.MOST_LOG_VARIANCE:
            return np.inf
        return option.cost * (np.exp(of_logs) / efficiency - 1)

    options = [replace(annealer, moves=moves) for moves in tuning.ANNEALING_MOVES]
    options = [
        x
        for x in options
        if not x.moves or x.cost * tuning.FIRST_ANNEALED_DRAWS < tuning.FIRST_ROUND_COST
    ]
    return min(reversed(options), key=cost_of_precision)


def _variance(values: Array) -> float:
    """From the quartiles, as a few draws may have overflowed."""
    finite = values[np.isfinite(values)]
    return float(np.ptp(np.quantile(finite, [0.25, 0.75])) / 1.349) ** 2 if len(finite) else 0.0
