"""Run the two passes, check the result, and try harder if a check fails."""

from dataclasses import dataclass, replace

import numpy as np

from bfcompare.smc import diagnostics
from bfcompare.smc.diagnostics import Bridge
from bfcompare.smc.moves import joined
from bfcompare.smc.refinement import refine, DEBUG
from bfcompare.smc.sample import Array, normalised, resample
from bfcompare.smc.tempering import Pass, Stage, chain_count, temper
from bfcompare.smc.weighing import Plan, Weighing
from bfcompare.smc.work import Density, Report, Work, working_on


@dataclass(frozen=True)
class Run:
    """An integral, with what is needed to judge it."""

    weighing: Weighing
    plan: Plan
    first_pass: Pass
    bridge: Bridge
    undefined_share: float
    evaluations: int

    def draws(self, chains: int, count: int, rng: np.random.Generator) -> list[Array]:
        """Indices of equally weighted draws. Each chain has its own blocks, so is independent."""
        weights = normalised(self.weighing.kept_log_weights)
        # Shuffle first, so that a draw's copies stay together and ArviZ's ESS counts them.
        parts = map(rng.permutation, np.array_split(np.arange(len(weights)), chains))
        return [part[resample(weights[part], count, rng)] for part in parts]


def integrate(density: Density, target: float, rng: np.random.Generator, report: Report) -> Run:
    """Estimate the log of the integral of a density, to a standard error of `target`."""
    with working_on(density, report) as work:
        chains = chain_count(work)
        import time; t=time.time()
        first_pass = temper(work, chains, rng)
        if DEBUG: stage=first_pass.last;print(f" first {time.time()-t:.3f}s stages {len(first_pass.temperatures)} evals {work.evaluations} step {stage.step:.2f} refresh {first_pass.refreshes.min():.2f} {stage.refreshes:.2f} flex {stage.flexible} rugged {first_pass.rugged} cost {work.cost:.0f}")
        # Cheap draws buy digits that nobody asked for, up to about the cost of getting here.
        fewest = int(max(np.clip(2e8 / work.cost, 4096, 65_536), min(2 * work.evaluations, 1e9 / work.cost)))
        stage = first_pass.last
        if stage.temperature < 1:
            target = np.inf
        while True:
            before = work.evaluations
            plan, weighing = refine(replace(stage, temperature=1.0), target, fewest, work, rng)
            witness = first_pass.last
            if first_pass.rugged and stage.temperature == 1:
                # Tempering can lose a mode for good. A fresh pass would have to lose the same one.
                chains *= 2
                t=time.time()
                witness = temper(work, chains, rng).last
            bridge = diagnostics.bridge(weighing, witness.particles, plan, work, rng)
            if DEBUG: print(f" witness {time.time()-t:.3f} strays {bridge.stray_share}")
            retry = first_pass.rugged and bridge.stray_share > 0.002 and witness.temperature == 1
            if not retry or chains >= 8192 or work.left < 3 * (work.evaluations - before):
                break
            stage = _together(weighing, witness, rng)
        undefined = diagnostics.undefined_share(plan, work, rng)
        return Run(weighing, plan, first_pass, bridge, undefined, work.evaluations)


def _together(weighing: Weighing, witness: Stage, rng: np.random.Generator) -> Stage:
    """A population with every mode that either has found."""
    known = weighing.kept[resample(normalised(weighing.kept_log_weights), len(witness.particles), rng)]
    order = np.arange(2 * len(known)).reshape(2, -1).T.ravel()
    return replace(witness, particles=joined([known, witness.particles])[order], ess=2 * witness.ess)
