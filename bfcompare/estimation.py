"""The marginal likelihood of one hypothesis."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bfcompare import reliability
from bfcompare.errors import EvidenceWarning, ModelError
from bfcompare.hypothesis import Hypothesis, as_hypothesis, naming
from bfcompare.present.numbers import with_error
from bfcompare.present.pages import Displayed, Page
from bfcompare.present.progress import progress
from bfcompare.smc.engine import Run, integrate
from bfcompare.smc.sample import Sample
from bfcompare.smc.tempering import NothingPossible
from bfcompare.smc.work import Report
from bfcompare.target.datatree import CHAINS, DRAWS, datatree
from bfcompare.target.gaussian import Collapsed, collapsed
from bfcompare.target.integrand import Integrand, posterior_integrand, prior_integrand
from bfcompare.target.joint import Joint
from bfcompare.target.symmetry import Folded, folded
from bfcompare.target.validity import screened

Seed = int | np.random.Generator | None

#: The error to aim for when none is asked for, and the largest that then counts as reliable.
DEFAULT_TARGET, LARGEST_RELIABLE_MCSE = 0.008, 0.05


@dataclass(frozen=True, repr=False, eq=False)
class Evidence(Displayed):
    """A log marginal likelihood, with its error and the posterior that came with it.

    Attributes
    ----------
    log_z : float
        The natural log of the marginal likelihood.
    mcse : float
        The Monte Carlo standard error of `log_z`; zero if nothing was sampled.
    idata : xarray.DataTree or None
        Posterior draws, for ArviZ. None with ``method="exact"``.
    problems : tuple of str
        Why the estimate is not `reliable`, with remedies.
    notes : tuple of str
        What else a reader should know, such as that the prior was renormalised.
    diagnostics : mapping
        The figures behind `problems`.

    Examples
    --------
    >>> with pm.Model() as coin:
    ...     _ = pm.Binomial("heads", 6, pm.Beta("p", 1, 1), observed=4)
    >>> found = bf.evidence(coin, random_seed=1)
    >>> round(float(np.exp(found.log_z)), 3), found.reliable
    (0.143, True)
    """

    log_z: float
    mcse: float = 0.0
    idata: xr.DataTree | None = None
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    diagnostics: Mapping[str, float] = field(default_factory=dict)

    @property
    def reliable(self) -> bool:
        """Whether the estimate passed every diagnostic."""
        return not self.problems

    def _page(self) -> Page:
        heading = f"Log marginal likelihood {with_error(self.log_z, self.mcse)}"
        return Page(heading, lines=self.notes, alerts=self.problems)


def evidence(
    hypothesis: Hypothesis | pm.Model,
    *,
    target_mcse: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Evidence:
    """Estimate the marginal likelihood of a model by sequential Monte Carlo.

    Parameters
    ----------
    hypothesis : Hypothesis or pm.Model
    target_mcse : float, optional
        Sample until the error of log Z is this small, or the work budget is spent. The default is
        0.008, and much less where that is cheap.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool
        Show progress once a run has lasted two seconds.

    Returns
    -------
    Evidence

    Examples
    --------
    >>> with pm.Model() as effect:
    ...     _ = pm.Normal("x", pm.Normal("mu", 0, 1), 1, observed=[0.8, -0.4, 0.1])
    >>> round(bf.evidence(effect, random_seed=1).log_z, 2)
    -3.82
    """
    problem = prepare(as_hypothesis(hypothesis))
    with progress("evidence", show=progressbar) as report:
        found = estimate(problem, target_mcse, np.random.default_rng(random_seed), report)
    warn_if_unreliable({problem.joint.model.name or "model": found})
    return found


def resolve_seed(random_seed: Seed) -> int:
    """A seed that can be written in a report, drawn afresh if none was given."""
    if isinstance(random_seed, int | np.integer):
        return int(random_seed)
    return int(np.random.default_rng(random_seed).integers(2**31))


def warn_if_unreliable(results: Mapping[str, Evidence]) -> None:
    for name, found in results.items():
        if not found.reliable:
            message = f'The evidence for "{name}" is unreliable. {found.problems[0]}'
            warnings.warn(message, EvidenceWarning, skip_file_prefixes=(str(Path(__file__).parent),))


@dataclass(frozen=True)
class Problem:
    """A hypothesis that has passed every check that comes before sampling."""

    joint: Joint
    whole: Integrand
    #: What is sampled: the whole, or a smaller integrand with the same integral.
    sampled: Integrand | Folded | Collapsed
    #: The part of the prior whose mass has to be measured, if any.
    prior: Integrand | None
    log_jacobian: float


def prepare(hypothesis: Hypothesis) -> Problem:
    joint = hypothesis.read()
    with np.errstate(all="ignore"):
        whole = posterior_integrand(joint)
        if (cut := screened(whole)) is not joint:
            joint, whole = cut, posterior_integrand(cut)
        in_doubt = joint.constraints or not all(p.normalised for p in joint.parameters)
        prior = prior_integrand(joint) if in_doubt else None
        sampled = folded(whole) or collapsed(whole) or whole
    return Problem(joint, whole, sampled, prior, hypothesis.log_jacobian or 0.0)


def prepare_each(hypotheses: Mapping[str, Hypothesis]) -> dict[str, Problem]:
    """Check them all before sampling any."""
    problems = {}
    for name, hypothesis in hypotheses.items():
        with naming(name):
            problems[name] = prepare(hypothesis)
    return problems


def estimate_each(
    problems: Mapping[str, Problem], target_mcse: float | None, seed: int, progressbar: bool
) -> dict[str, Evidence]:
    results = {}
    for name, problem in problems.items():
        # Seeding by name keeps a result the same when hypotheses are reordered or added.
        rng = np.random.default_rng([seed, len(name), *name.encode()])
        with naming(name), progress(name, show=progressbar) as report:
            results[name] = estimate(problem, target_mcse, rng, report)
    return results


@dataclass(frozen=True)
class Integral:
    log: float
    mcse: float = 0.0
    run: Run | None = None


def integral(
    integrand: Any, target: float, rng: np.random.Generator, report: Report, start: Sample | None = None
) -> Integral:
    if not len(integrand.discrete):
        return Integral(float(np.add(*integrand(np.empty((0, 1))))[0]))
    run = integrate(integrand, target, rng, report, start)
    return Integral(run.weighing.log_z, run.weighing.mcse, run)


def estimate(
    problem: Problem, target_mcse: float | None, rng: np.random.Generator, report: Report
) -> Evidence:
    """Integrate prior times likelihood, and divide by the prior's mass if that is in doubt."""
    if target_mcse is not None and not target_mcse > 0:
        raise ModelError(f"target_mcse must be a positive number, such as 0.01, not {target_mcse}.")
    target = (target_mcse or DEFAULT_TARGET) / (math.sqrt(2) if problem.prior else 1)
    mass = _prior_mass(problem, target, rng, report)
    try:
        top = integral(problem.sampled, target, rng, report)
    except NothingPossible as error:
        names = ", ".join(f'"{name}"' for name in problem.joint.likelihood)
        raise ModelError(
            f"The likelihood of {names} was zero at all but a handful of {error.args[0]:,} points "
            "drawn from the prior and around it, so this hypothesis all but rules out the data. "
            "Check that the data lie within the support of the likelihood, or widen the prior."
        ) from None

    mcse = math.hypot(top.mcse, mass.mcse)
    problems, notes, figures = [], [], {}
    points, statistics, stages = np.empty((0, CHAINS * DRAWS)), {}, {}
    if top.run:
        draws = top.run.draws(CHAINS, DRAWS, rng)
        figures = reliability.figures(top.run, draws)
        problems += reliability.problems(top.run, figures)
        points, statistics = draws.points, {"lp": draws.log_base + draws.log_ratio}
        first_pass = top.run.first_pass
        stages = {"temperature": first_pass.temperatures, "acceptance_rate": first_pass.acceptance}
    if problem.prior:
        figures |= {"log_prior_mass": mass.log, "log_prior_mass_mcse": mass.mcse}
        if abs(mass.log) > 4 * mass.mcse:
            notes.append(_renormalised(problem.joint, mass))
    if mcse > (target_mcse or DEFAULT_TARGET):
        shortfall = (
            f"The work budget was spent with the error at {mcse:.2g}, above the target of "
            f"{target_mcse or DEFAULT_TARGET:g}."
        )
        if mcse > (target_mcse or LARGEST_RELIABLE_MCSE):
            problems.append(f"{shortfall} Accept a larger target_mcse, or simplify the model.")
        else:
            notes.append(shortfall)
    with np.errstate(all="ignore"):
        idata = datatree(problem.joint, problem.sampled.complete(points, rng), statistics, stages, rng)
    log_z = top.log - mass.log + problem.log_jacobian
    return Evidence(log_z, mcse, idata, tuple(problems), tuple(notes), figures)


def _prior_mass(problem: Problem, target: float, rng: np.random.Generator, report: Report) -> Integral:
    if problem.prior is None:
        return Integral(0.0)
    causes = _causes(problem.joint)
    try:
        mass = integral(problem.prior, target, rng, report)
    except NothingPossible as error:
        raise ModelError(
            f"Almost none of {error.args[0]:,} draws from the prior and around it satisfied "
            f"{causes}, so the prior has no mass, or too little to find. Check that the conditions "
            "can hold together, or build them into the prior with pm.Truncated or a transform."
        ) from None
    if mass.run:
        figures = reliability.figures(mass.run, mass.run.draws(CHAINS, DRAWS, rng))
        failed = bool(reliability.problems(mass.run, figures))
    if not math.isfinite(mass.log) or (mass.run and failed):
        raise ModelError(
            f"The mass of the prior, which depends on {causes}, could not be measured. It may be "
            "improper, and then there is no marginal likelihood. Use a proper prior, built from "
            "PyMC's own distributions if you can."
        )
    return mass


def _causes(joint: Joint) -> str:
    doubtful = [f'the density or transform of "{p.name}"' for p in joint.parameters if not p.normalised]
    return " and ".join([*doubtful, *joint.constraints])


def _renormalised(joint: Joint, mass: Integral) -> str:
    return (
        f"The prior as written has log mass {with_error(mass.log, mass.mcse)}, through "
        f"{_causes(joint)}. It was renormalised, and the error includes that step."
    )
