"""Refit the reference to ever larger rounds of draws, until one round is accurate enough.

Each round's reference is fixed before the round begins, so each is unbiased.
"""

from dataclasses import replace

import numpy as np

from bfcompare.smc.diagnostics import has_heavy_tail
from bfcompare.smc.moves import Particles, joined
from bfcompare.smc.reference import Reference, fit_reference
from bfcompare.smc.sample import Sample, pooled
from bfcompare.smc.tempering import Stage, advance, chain_count
from bfcompare.smc.weighing import BLOCKS, Plan, Weighing, block_size, merged, weigh
from bfcompare.smc.work import Work
import os
DEBUG=os.environ.get("DEBUG")

#: An error that is small enough for any purpose.
_AMPLE = 0.0004


def refine(
    stage: Stage, target: float, fewest: int, work: Work, rng: np.random.Generator
) -> tuple[Plan, Weighing]:
    """Weigh at least `fewest` draws, and more until the error is at most `target`."""
    sample, flexible, moves, poor_rounds = stage.sample, stage.acceptance < 0.75, 0, 0
    count, size, total = max(fewest // 16, 1024), block_size(fewest), None
    while True:
        import time; t=time.time()
        reference = fit_reference(sample, work.density.discrete, rng, flexible=flexible)
        t1=time.time()
        plan = Plan(reference, moves, stage.step)
        latest = weigh(plan, count, size, work, rng)
        total = _best(total, latest)
        if DEBUG: from bfcompare.smc.diagnostics import pareto_k; print(f"  fit {t1-t:.3f}s ess {sample.ess:.0f} K {len(reference.mixture.weights)} {[type(w).__name__[:3] for w in reference.warps]} | {time.time()-t1:.3f}s n {latest.count} {total.count} moves {moves} eff {latest.ess/latest.count:.3f} logz {total.log_z:.4f} mcse {total.mcse:.4f} k {pareto_k(total):.2f}")
        enough = total.count >= max(BLOCKS * size, 0.9 * fewest / (1 + moves))
        # Cheap draws buy digits that nobody asked for.
        spare = min(total.count * (total.mcse / (0.8 * _AMPLE)) ** 2, 1e8 / work.cost / (1 + moves))
        enough = enough and (total.mcse < _AMPLE or total.count > 0.7 * spare)
        if enough and total.mcse <= target and not has_heavy_tail(total):
            return plan, total
        if work.left < work.budget / 8 and len(total.log_weights) >= BLOCKS:
            return plan, total

        drawn = latest.sample()
        efficiency = drawn.ess / latest.count
        flexible = flexible or efficiency < 0.9
        poor_rounds += efficiency < 0.01 and sample.ess > work.dimension**2 / 4
        if drawn.ess > min(chain_count(work) / 8, 64):
            # With too few draws to fit a covariance, go only part of the way to the target.
            for power in (0.8, 0.65):
                if drawn.ess < work.dimension**2:
                    drawn = latest.sample(power)
            sample = pooled(replace(sample, ess=sample.ess * 0.5), drawn)
        else:
            chains = int(np.clip(count * (1 + moves) / 16, chain_count(work), 8192))
            stage = regrown(stage, drawn, latest.kept, reference, chains, work, rng)
            sample = stage.sample

        # The margin allows for the error's own error.
        needed = min(1.2 * total.count * (total.mcse / target) ** 2, 1e12)
        wanted = max(fewest / (1 + moves), BLOCKS * size, needed, spare * (total.count >= fewest), 1.3 * enough * total.count)
        growth = 16 if efficiency > 0.9 else 4 if efficiency > 0.2 else 2
        count = int(min(wanted - total.count if total.count > wanted / 8 else wanted, growth * total.count))
        if poor_rounds == 2:
            count, moves, poor_rounds = count // 4, 4 * moves + 4, 0
            size, total = block_size(count), None
        count = max(min(count, work.left // (2 + 2 * moves)), size * (BLOCKS if work.left < count else 1))


def _best(earlier: Weighing | None, latest: Weighing) -> Weighing:
    """Count earlier rounds too, unless their poorer references would only add error."""
    if earlier is None:
        return latest
    both = merged([earlier, latest])
    return latest if len(latest.log_weights) >= BLOCKS // 2 and latest.mcse < both.mcse else both


def regrown(
    stage: Stage,
    drawn: Sample,
    seeds: Particles,
    reference: Reference,
    chains: int,
    work: Work,
    rng: np.random.Generator,
) -> Stage:
    """Start a fifth of the chains from a few points that the population had overlooked."""
    both = replace(stage, particles=joined([stage.particles, seeds]))
    stage = advance(both, np.hstack([stage.sample.weights, drawn.weights / 4]), chains, work, rng, reference)
    return advance(replace(stage, flexible=True, rest=0), stage.sample.weights, chains, work, rng)
