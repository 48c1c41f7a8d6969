"""Carry a sample from one density to a similar one, without tempering from the prior again."""

from dataclasses import dataclass

import numpy as np

from bfcompare.smc.diagnostics import has_heavy_tail, undefined_share
from bfcompare.smc.reference import Reference, fit_reference
from bfcompare.smc.sample import Sample
from bfcompare.smc.weighing import BLOCKS, Plan, Weighing, block_size, weigh
from bfcompare.smc.work import Density, working_on

#: A reference that keeps this share of its draws, in effective size, is not worth refitting.
_SNUG = 0.93


@dataclass(frozen=True)
class Carried:
    """A second pass, and the reference that it drew from."""

    weighing: Weighing
    reference: Reference

    @property
    def efficiency(self) -> float:
        return self.weighing.ess / self.weighing.count


def carry(
    density: Density, start: Carried | Sample, target: float, rng: np.random.Generator
) -> Carried | None:
    """The second pass alone, from a neighbour's. None if that is too poor a start."""
    with working_on(density) as work:
        count = int(np.clip(1e6 / work.cost, 16 * BLOCKS, 2048))
        flexible = isinstance(start, Carried) and not start.reference.is_plain
        for attempt in range(4):
            if isinstance(start, Carried) and not attempt and start.efficiency > _SNUG:
                reference = start.reference
            else:
                sample = start.weighing.sample() if isinstance(start, Carried) else start
                reference = fit_reference(sample, work, rng, flexible=flexible)
            weighing = weigh(Plan(reference), count, block_size(count), work, rng)
            start = Carried(weighing, reference)
            # So small a round can vouch only for a reference that fits well.
            if start.efficiency > (0.5 if attempt > 1 else 0.8) and weighing.mcse <= target:
                doubtful = has_heavy_tail(weighing) or undefined_share(weighing, work, rng) > 0
                return None if doubtful else start
            if weighing.ess < 10 * work.dimension + 20:
                return None
            flexible = flexible or (attempt > 0 and start.efficiency < 0.8)
            if attempt or start.efficiency > 0.8:
                count = int(count * np.clip(1.5 * (weighing.mcse / target) ** 2, 1, 8))
    return None
