"""Run the two passes, check the result, and try harder if a check fails."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bfcompare.smc import diagnostics
from bfcompare.smc.diagnostics import Bridge
from bfcompare.smc.hunting import hunt, populated
from bfcompare.smc.moves import Particles, joined
from bfcompare.smc.refinement import Goal, refine
from bfcompare.smc.sample import Array, Sample, normalised, resample
from bfcompare.smc.tempering import NothingPossible, Pass, Stage, chain_count, temper
from bfcompare.smc.weighing import Plan, Weighing
from bfcompare.smc.work import Density, Report, Work, working_on


class Diverged(NothingPossible):
    """The particles left for where the density overflows, as they do if it is improper."""


@dataclass(frozen=True)
class Run:
    """An integral, with what is needed to judge it."""

    weighing: Weighing
    plan: Plan
    first_pass: Pass
    bridge: Bridge
    undefined_share: float
    #: The most that modes which were found, but which no draw reached, are likely to add.
    lost_share: float
    evaluations: int

    @property
    def mcse(self) -> float:
        """The spread between blocks, and any mass that was seen but could not be weighed."""
        unweighed = self.bridge.stray_share, self.undefined_share, self.lost_share
        return math.hypot(self.weighing.mcse, *unweighed)

    def draws(self, chains: int, count: int, rng: np.random.Generator) -> Particles:
        """Equally weighted draws, chain after chain. Each chain has blocks of its own."""
        log_weights = self.weighing.kept_log_weights
        # Shuffle first, so that a draw's copies stay together and ArviZ's ESS counts them.
        parts = map(rng.permutation, np.array_split(np.arange(len(log_weights)), chains))
        picked = [part[resample(normalised(log_weights[part]), count, rng)] for part in parts]
        return self.weighing.kept[np.hstack(picked)]


def integrate(
    density: Density,
    goal: Goal,
    rng: np.random.Generator,
    report: Report,
    posterior: Sample | None = None,
) -> Run:
    """Estimate the log of the integral of a density.

    Equally weighted `posterior` draws take the place of the first pass.
    """
    with working_on(density, report) as work:
        first_pass = _given(posterior, work) if posterior else temper(work, chain_count(work), rng)
        # The second pass gets at least about as much work as the first.
        fewest = max(
            np.clip(1e8 / work.cost, 4096, 65_536 if goal.generous else 8192),
            min(work.evaluations, 5e8 / work.cost),
        )
        if first_pass.last.temperature < 1:  # it will be unreliable, so do not spend more on it
            first_pass, goal = replace(first_pass, rugged=False), Goal(np.inf)
        return _checked(first_pass, goal, int(fewest), work, rng)


def _checked(
    first_pass: Pass, goal: Goal, fewest: int, work: Work, rng: np.random.Generator
) -> Run:
    """The second pass, repeated with whatever mass the checks find that it has missed."""
    stage, witness = replace(first_pass.last, temperature=1.0), first_pass.last
    climbers, satisfied = hunt(work, rng), False
    chains = max(chain_count(work), int(2e6 / work.cost))
    found: list[Particles] = []
    for attempt in range(4):
        before = work.evaluations
        plan, weighing = refine(stage, goal, fewest, work, rng, joined(found) if found else None)
        if len(weighing.kept) < 16:
            raise Diverged(work.evaluations)
        if first_pass.rugged and not satisfied:
            # Tempering can lose a mode for good. A larger pass would have to lose it too.
            witness = temper(work, chains << attempt, rng).last
        bridge = diagnostics.bridge(weighing, witness.particles, plan, work, rng)
        satisfied = not (diagnostics.misses_mass(weighing, bridge) or len(bridge.lost))
        lost = bridge.lost
        if climbers:
            lost = joined([lost, diagnostics.overlooked(climbers, weighing, plan, rng)])
        outposts, log_lost = populated(lost, work, rng) if len(lost) else (lost, -np.inf)
        hopeless = witness.temperature < 1 or work.left < 2 * (work.evaluations - before)
        if hopeless or (satisfied and not len(lost)):
            break
        found += [outposts] if len(outposts) else []
        stage = _together(weighing, witness, rng)
    undefined = diagnostics.undefined_share(weighing, work, rng)
    first_pass = replace(first_pass, rugged=first_pass.rugged or attempt > 0)
    lost_share = math.exp(min(log_lost - weighing.log_z, 0))
    return Run(weighing, plan, first_pass, bridge, undefined, lost_share, work.evaluations)


def explore(density: Density, rng: np.random.Generator, report: Report) -> Array:
    """Rough draws, from the first pass alone."""
    with working_on(density, report) as work:
        return temper(work, chain_count(work), rng).last.particles.points


def _given(posterior: Sample, work: Work) -> Pass:
    particles = Particles(posterior.points, *work.evaluate(posterior.points))
    stage = Stage(particles, 1.0, posterior.ess, step=0.5, flexible=True, acceptance=0.0)
    return Pass(stage, np.ones(1), np.full(1, np.nan), np.full(1, np.inf), rugged=False)


def _together(weighing: Weighing, witness: Stage, rng: np.random.Generator) -> Stage:
    """A population with every mode that either has found."""
    count = len(witness.particles)
    drawn = weighing.kept[resample(normalised(weighing.kept_log_weights), count, rng)]
    alternating = np.arange(2 * count).reshape(2, count).T.ravel()
    both = joined([drawn, witness.particles])[alternating]
    return replace(witness, particles=both, ess=2 * witness.ess, acceptance=0.0)
