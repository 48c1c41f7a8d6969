"""Carry a sample from one density to a similar one, without tempering from the prior again."""

from dataclasses import dataclass

import numpy as np

from bfcompare.smc.diagnostics import has_heavy_tail, undefined_share
from bfcompare.smc.reference import fit_reference
from bfcompare.smc.sample import Sample
from bfcompare.smc.weighing import BLOCKS, Plan, Weighing, block_size, weigh
from bfcompare.smc.work import Density, working_on


@dataclass(frozen=True)
class Carried:
    weighing: Weighing
    #: Whether the sample needed a flexible reference.
    flexible: bool


def carry(
    density: Density, sample: Sample, flexible: bool, target: float, rng: np.random.Generator
) -> Carried | None:
    """The second pass alone, from a neighbour's sample. None if that is too poor a start."""
    with working_on(density, lambda *_: None) as work:
        count = int(np.clip(1e6 / work.cost, 16 * BLOCKS, 2048))
        for attempt in range(4):
            plan = Plan(fit_reference(sample, density.discrete, rng, flexible=flexible))
            weighing = weigh(plan, count, block_size(count), work, rng)
            efficiency = weighing.ess / weighing.count
            # So small a round can vouch only for a reference that fits well.
            if efficiency > (0.5 if attempt > 1 else 0.8) and weighing.mcse <= target:
                doubtful = has_heavy_tail(weighing) or undefined_share(weighing, work, rng) > 0
                return None if doubtful else Carried(weighing, flexible)
            if weighing.ess < 10 * work.dimension + 20:
                return None
            sample, flexible = weighing.sample(), flexible or (attempt > 0 and efficiency < 0.8)
            if attempt or efficiency > 0.8:
                count = int(count * np.clip(1.5 * (weighing.mcse / target) ** 2, 1, 8))
    return None
