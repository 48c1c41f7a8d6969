"""Estimate one hypothesis along a sequence of similar problems, reusing each one's particles.

Carried particles cannot find a mode that appears on the way. So each stretch of them begins and
ends with a run from the prior, and is done again from the prior if the two ends disagree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bfcompare.errors import ModelError
from bfcompare.integration import Integral, Problem, solve
from bfcompare.smc.carrying import Carried, carry
from bfcompare.smc.sample import resample
from bfcompare.target.integrand import Array, Integrand
from bfcompare.target.reductions.choosing import easiest


@dataclass(frozen=True)
class Reading:
    """One hypothesis at one point. If it failed, `log_z` is NaN and `problem` says why."""

    log_z: float
    mcse: float = 0.0
    problem: str = ""
    exact: bool = False


def failure(error: Exception) -> Reading:
    kind = "" if isinstance(error, ModelError) else f"{type(error).__name__}: "
    return Reading(math.nan, math.nan, f"{kind}{error}")


@dataclass(frozen=True)
class Trail:
    """What one integral leaves for the next."""

    integrand: Any
    carried: Carried

    @property
    def log(self) -> float:
        return self.carried.weighing.log_z

    @property
    def mcse(self) -> float:
        return self.carried.weighing.mcse

    def followed_by(
        self, whole: Integrand, target: float, rng: np.random.Generator
    ) -> "Trail | None":
        """The integral of a neighbour, made easier in the same way that this one was."""

        def rough_draws() -> Array:
            sample = self.carried.weighing.sample()
            return self.integrand.expand(sample.points[:, resample(sample.weights, 256, rng)], rng)

        integrand = whole if isinstance(self.integrand, Integrand) else easiest(whole, rough_draws)
        if type(integrand) is not type(self.integrand) or not _alike(integrand, self.integrand):
            return None
        carried = carry(integrand, self.carried, target, rng)
        return Trail(integrand, carried) if carried else None


@dataclass(frozen=True)
class Step:
    reading: Reading
    problem: Problem | None = None
    top: Trail | None = None
    mass: Trail | None = None
    #: How many points may follow before the next check.
    reach: int = 0


def walk(
    points: Sequence[Problem | Reading], target_mcse: float | None, rng: np.random.Generator
) -> list[Reading]:
    readings: list[Reading] = []
    while len(readings) < len(points):
        step = from_prior(points[len(readings)], target_mcse, rng)
        readings.append(step.reading)
        stretch: list[Reading] = []
        ahead = points[len(readings) :][: step.reach]
        for point in ahead if len(ahead) > 1 else ():
            if not (following := _carried(step, point, target_mcse, rng)):
                break
            step = following
            stretch.append(step.reading)
        if stretch:
            *between, last = ahead[: len(stretch)]
            fresh, carried = from_prior(last, target_mcse, rng).reading, stretch[-1]
            error = math.hypot(fresh.mcse, carried.mcse)
            if fresh.problem or abs(fresh.log_z - carried.log_z) > 4 * error:
                stretch[:-1] = [from_prior(point, target_mcse, rng).reading for point in between]
            readings += [*stretch[:-1], fresh]
    return readings


def from_prior(
    point: Problem | Reading, target_mcse: float | None, rng: np.random.Generator
) -> Step:
    if isinstance(point, Reading):
        return Step(point)
    try:
        solution = solve(point, target_mcse, rng)
    except ModelError as error:
        return Step(failure(error))
    run = solution.top.run
    problem = "".join(solution.problems[:1])
    reading = Reading(solution.log_z, solution.mcse, problem, exact=not solution.mcse)
    reach = 0 if solution.problems or not run else 8 if run.first_pass.rugged else 49
    return Step(reading, point, _trail(solution.top), _trail(solution.mass), reach)


def _trail(integral: Integral) -> Trail | None:
    run = integral.run
    return Trail(integral.integrand, Carried(run.weighing, run.plan.reference)) if run else None


def _carried(
    step: Step, point: Problem | Reading, target_mcse: float | None, rng: np.random.Generator
) -> Step | None:
    if isinstance(point, Reading) or not (step.problem and step.top):
        return None
    if not _alike(point.whole, step.problem.whole) or bool(point.prior) != bool(step.mass):
        return None
    target = point.goal(target_mcse).mcse
    top = step.top.followed_by(point.whole, target, rng)
    mass = step.mass.followed_by(point.prior, target, rng) if step.mass and point.prior else None
    if not top or bool(mass) != bool(step.mass):
        return None
    log_z = top.log - (mass.log if mass else 0) + point.log_jacobian
    return Step(Reading(log_z, math.hypot(top.mcse, mass.mcse if mass else 0)), point, top, mass)


def _alike(a: Any, b: Any) -> bool:
    return np.array_equal(a.discrete, b.discrete)
