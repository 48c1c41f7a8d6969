"""Tune an annealer on trial runs, and then draw from it in rounds until the error is small.

Every choice for a round is made before the round begins, so each is unbiased.
"""

from dataclasses import replace

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.diagnostics import has_heavy_tail
from bfcompare.smc.hamiltonian.annealing import Annealer, Latents
from bfcompare.smc.hamiltonian.moves import chains_at, hamiltonian_move
from bfcompare.smc.importance import ImportanceSample, block_size, in_blocks
from bfcompare.smc.proposal.fit import Proposal, fit_proposal
from bfcompare.smc.refinement import Goal, combined
from bfcompare.smc.sample import Sample, pooled
from bfcompare.smc.work import Work


def annealed_sample(
    latents: Latents,
    outer: tuple[Sample, Work] | None,
    goal: Goal,
    work: Work,
    rng: np.random.Generator,
) -> tuple[Annealer, ImportanceSample]:
    """`outer` has rough draws of the outer coordinates, and the work of a density over them."""
    proposal = fit_proposal(*outer, rng, flexible=True).widened() if outer else None
    annealer = _tuned(Annealer(latents, proposal), work, rng)
    spent, count, total = 0.0, tuning.FIRST_ANNEALED_DRAWS, None
    while True:
        latest = in_blocks(
            annealer.weighted_draws,
            count,
            block_size(tuning.FIRST_ANNEALED_DRAWS),
            annealer.cost,
            work,
            rng,
        )
        work.spend(latest.count * (1 + annealer.gradients))
        spent, total = spent + latest.count * annealer.cost, combined(total, latest)
        missing = _draws_missing(total, goal, spent, annealer.cost, work)
        if not missing or latest.log_z == -np.inf:
            return annealer, total
        efficiency, before = latest.ess / latest.count, annealer
        if outer and efficiency < tuning.GOOD_EFFICIENCY:
            outer = _with_draws(outer[0], latest, latents), outer[1]
            annealer = replace(annealer, proposal=_refitted(*outer, efficiency, rng))
        if efficiency < tuning.ANNEALED_EFFICIENCY or has_heavy_tail(latest):
            annealer = replace(annealer, moves=2 * annealer.moves + 1)
        grown = min(missing, tuning.ANNEALED_GROWTH * total.count) * before.cost / annealer.cost
        count = max(int(grown), tuning.FIRST_ANNEALED_DRAWS)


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

    needed = max(goal.mcse, tuning.FAIR_MCSE * goal.generous)
    return max(
        to_reach(goal.mcse, tuning.CHEAP_ANNEALING_COST), to_reach(needed, tuning.ANNEALING_BUDGET)
    )


def _with_draws(sample: Sample, latest: ImportanceSample, latents: Latents) -> Sample:
    drawn = latest.sample()
    old = replace(
        sample, ess=min(tuning.OLD_DRAWS_DISCOUNT * sample.ess, max(drawn.ess, tuning.USABLE_ESS))
    )
    return pooled(old, drawn.moved_to(drawn.points[latents.outer]))


def _refitted(sample: Sample, work: Work, efficiency: float, rng: np.random.Generator) -> Proposal:
    proposal = fit_proposal(sample, work, rng, flexible=True)
    return proposal.widened() if efficiency < tuning.WIDENING_EFFICIENCY else proposal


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

    # A chain's excess wanders about its mean with this variance, and forgets it in so many moves.
    settled = np.array(path[len(path) // 3 :])
    settled = settled[:, np.isfinite(settled).all(axis=0)]
    fresh = [target.excess(annealer.noise(count, rng)) for _ in range(2)]
    variance = _variance(fresh[0] - fresh[1]) / 2
    jumps = np.square(np.diff(settled, axis=0)).mean() / 2 if settled.size else variance
    variance = max(min(variance, tuning.MOST_VARIANCE_TO_JUMPS * jumps), jumps)
    memory = max(2 * variance / (jumps + 1e-12) - 1, 1)

    def cost_of_precision(option: Annealer) -> float:
        of_logs = variance * min(1, memory / (option.moves + 1))
        return option.cost * (np.exp(of_logs) / tuning.OUTER_EFFICIENCY - 1) + np.inf ** (
            of_logs > tuning.MOST_LOG_VARIANCE
        )

    options = [replace(annealer, moves=moves) for moves in tuning.ANNEALING_MOVES]
    return min(reversed(options), key=cost_of_precision)


def _variance(values: np.ndarray) -> float:
    """From the quartiles, as a few draws may have overflowed."""
    finite = values[np.isfinite(values)]
    return float(np.ptp(np.quantile(finite, [0.25, 0.75])) / 1.349) ** 2 if len(finite) else 0.0
