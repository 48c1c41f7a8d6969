"""Estimate an integral from the draws of a similar one, without tempering from the prior again.

Along a sweep each posterior is close to the last, so the last one's proposal serves again, or one
that is refitted to its draws. This is iterated importance sampling along a sequence of targets
(Chopin, 2002). Such draws cannot find a mode that has just appeared, so the mode search runs every
time, and any doubt sends the integral back to a run from the prior.

References
----------
Chopin, N. (2002). A sequential particle filter method for static models. Biometrika, 89(3),
539-552.
"""

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.diagnostics import has_heavy_tail, overlooked, wall_share
from bfcompare.smc.engine import Run
from bfcompare.smc.importance import ImportanceSample, Sampler, block_size, importance_sample
from bfcompare.smc.kernels import Particles
from bfcompare.smc.mode_search import other_modes
from bfcompare.smc.proposal.fit import fit_proposal
from bfcompare.smc.sample import Array, Sample
from bfcompare.smc.work import Work


def warm_start(
    work: Work,
    start: Run | Sample,
    target: float,
    rng: np.random.Generator,
    peaks: Array | None = None,
) -> Run | None:
    """The second pass alone, from a neighbour's run or draws. None if that is too poor a start."""
    if not (found := _rounds(work, start, target, rng)):
        return None
    weighted, sampler = found
    climbers = other_modes(weighted.kept, work, peaks, rng)
    multimodal = isinstance(start, Run) and start.multimodal
    return unless_in_doubt(weighted, sampler, climbers, work, rng, multimodal=multimodal)


def unless_in_doubt(
    weighted: ImportanceSample,
    sampler: Sampler,
    climbers: Particles | None,
    work: Work,
    rng: np.random.Generator,
    *,
    multimodal: bool,
) -> Run | None:
    """A run without tempering, unless its weights, its walls or the mode search raise a doubt."""
    if climbers and len(overlooked(climbers, weighted, sampler, work, rng)):
        return None
    if has_heavy_tail(weighted) or wall_share(weighted, work, rng) > 0:
        return None
    return Run(
        weighted,
        sampler,
        tempering=None,
        bridge=None,
        wall_share=0.0,
        lost_share=None if climbers is None else 0.0,
        climbers=len(climbers or ()),
        multimodal=multimodal,
        evaluations=work.evaluations,
        budget=work.budget,
        cost=work.cost,
    )


def _rounds(
    work: Work, start: Run | Sample, target: float, rng: np.random.Generator
) -> tuple[ImportanceSample, Sampler] | None:
    count = int(
        np.clip(tuning.WARM_COST / work.cost, tuning.FEWEST_WARM_DRAWS, tuning.MOST_WARM_DRAWS)
    )
    last = start.sampler if isinstance(start, Run) else None
    flexible = bool(last and not last.proposal.is_plain)
    if last and isinstance(start, Run) and _efficiency(start.weighted) > tuning.SNUG_EFFICIENCY:
        proposal = last.proposal
    else:
        sample = start.weighted.sample() if isinstance(start, Run) else start
        proposal = fit_proposal(sample, work, rng, flexible=flexible)
    for refits in range(tuning.WARM_ROUNDS):
        weighted = importance_sample(Sampler(proposal), count, block_size(count), work, rng)
        enough = tuning.REFITTED_WARM_EFFICIENCY if refits > 1 else tuning.WARM_EFFICIENCY
        if _efficiency(weighted) > enough and weighted.mcse <= target:
            return weighted, Sampler(proposal)
        if weighted.ess < tuning.WARM_ESS_PER_DIMENSION * (work.dimension + 2):
            return None
        fits_well = _efficiency(weighted) > tuning.WARM_EFFICIENCY
        flexible = flexible or (refits > 0 and not fits_well)
        if refits or fits_well:
            count = int(
                count
                * np.clip(tuning.WARM_MARGIN * (weighted.mcse / target) ** 2, 1, tuning.WARM_GROWTH)
            )
        proposal = fit_proposal(weighted.sample(), work, rng, flexible=flexible)
    return None


def _efficiency(weighted: ImportanceSample) -> float:
    return weighted.ess / weighted.count
