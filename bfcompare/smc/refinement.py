"""Refit the reference to ever larger rounds of draws, until one round is accurate enough.

Only the last round counts, and its reference was fixed before it began.
"""

from dataclasses import replace

import numpy as np

from bfcompare.smc.diagnostics import has_heavy_tail
from bfcompare.smc.moves import Particles, joined
from bfcompare.smc.reference import Reference, fit_reference
from bfcompare.smc.sample import Array, normalised, pooled
from bfcompare.smc.tempering import Stage, advance, chain_count
from bfcompare.smc.weighing import Plan, Weighing, block_size, merged, weigh
from bfcompare.smc.work import Work
import os
DEBUG=os.environ.get("DEBUG")

def refine(
    stage: Stage, target: float, fewest: int, work: Work, rng: np.random.Generator
) -> tuple[Plan, Weighing]:
    """Weigh at least `fewest` draws, and more until the error is at most `target`."""
    sample, flexible, moves, last_efficiency = stage.sample, stage.acceptance < 0.75, 0, 0.0
    count = max(fewest // 16, 2048)
    while True:
        import time; t=time.time()
        reference = fit_reference(sample, work.density.discrete, rng, flexible=flexible)
        t1=time.time()
        plan, size = Plan(reference, moves, stage.step), block_size(count)
        weighing = weigh(plan, count, size, work, rng)
        large = count * (1 + moves) >= fewest
        missing = min(_needed(weighing, target) - count, work.left // (1 + moves))
        if large and weighing.mcse > target and 0 < missing < 3 * count:
            weighing = merged([weighing, weigh(plan, missing, size, work, rng)])
        if DEBUG: from bfcompare.smc.diagnostics import pareto_k; print(f"  fit {t1-t:.3f}s ess {sample.ess:.0f} K {len(reference.mixture.weights)} {[type(w).__name__[:3] for w in reference.warps]} | {time.time()-t1:.3f}s n {count} {weighing.count} moves {moves} eff {weighing.ess/weighing.count:.3f} logz {weighing.log_z:.4f} mcse {weighing.mcse:.4f} k {pareto_k(weighing):.2f}")
        if large and weighing.mcse <= target and not has_heavy_tail(weighing):
            return plan, weighing
        if work.left < weighing.count * (1 + moves):
            return plan, weighing

        count, drawn = weighing.count, weighing.sample
        efficiency = drawn.ess / count
        flexible = flexible or efficiency < 0.9
        well_fitted = sample.ess > work.dimension**2 / 2
        if drawn.ess > chain_count(work) / 4:
            sample = pooled(replace(sample, ess=sample.ess / 2), drawn)
        else:
            chains = int(np.clip(count * (1 + moves) / 16, chain_count(work), 8192))
            weights = normalised(weighing.kept_log_weights) if weighing.ess else np.zeros(0)
            stage = regrown(stage, weighing.kept, weights, reference, chains, work, rng)
            sample = stage.sample

        wanted = max(fewest // (1 + moves), _needed(weighing, target), 2 * count * large)
        count = min(wanted, (16 if efficiency > 0.9 else 4) * count)
        if well_fitted and 0 < last_efficiency and max(efficiency, last_efficiency) < 0.01:
            count, moves, efficiency = max(count // 4, 2048), 4 * moves + 4, 0.0
        last_efficiency = efficiency
        # Do not stop at a round that leaves too little for a larger one.
        affordable = work.left // (1 + moves)
        count = max(count if 2.5 * count < affordable else affordable, 256)


def _needed(weighing: Weighing, target: float) -> int:
    """How many draws would reach the target, with a margin for the error's own error."""
    return int(min(1.4 * weighing.count * (weighing.mcse / target) ** 2, 1e12))


def regrown(
    stage: Stage,
    seeds: Particles,
    weights: Array,
    reference: Reference,
    chains: int,
    work: Work,
    rng: np.random.Generator,
) -> Stage:
    """Start a fifth of the chains from a few points that the population had overlooked."""
    both = replace(stage, particles=joined([stage.particles, seeds]))
    stage = advance(both, np.hstack([stage.sample.weights, weights / 4]), chains, work, rng, reference)
    return advance(replace(stage, flexible=True), stage.sample.weights, chains, work, rng)
