"""The marginal likelihood of one hypothesis."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr

from bfcompare import reliability
from bfcompare.errors import EvidenceWarning, ModelError
from bfcompare.hypothesis import Hypothesis, as_hypothesis, naming
from bfcompare.integration import Prepared, Solution, prepare, solve
from bfcompare.present.numbers import with_error
from bfcompare.present.pages import Displayed, Page
from bfcompare.present.progress import progress
from bfcompare.smc.sample import evenly_weighted
from bfcompare.smc.work import Report, steadily
from bfcompare.target.given_draws import coordinates_of, require_same_posterior
from bfcompare.target.integrand import Array
from bfcompare.target.reductions.symmetry import folded

Seed = int | np.random.Generator | None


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
    idata: xr.DataTree | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Evidence:
    """Estimate the marginal likelihood of a model by sequential Monte Carlo.

    Parameters
    ----------
    hypothesis : Hypothesis or pm.Model
    target_mcse : float, optional
        Sample until the error of log Z is this small, or the work budget is spent. The default is
        0.009, and much less where that is cheap.
    idata : xarray.DataTree, optional
        Posterior draws of this model, such as those of ``pm.sample``, to start from in place of
        tempering. They only shape the proposal, so their autocorrelation does not bias the error.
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
    chosen, rng = as_hypothesis(hypothesis), generator(random_seed)
    prepared = prepare(chosen, as_written=idata is not None)
    with progress("evidence", show=progressbar) as report:
        if idata is None or not len(prepared.problem.whole.discrete):
            found, _ = _packaged(prepared, solve(prepared.problem, target_mcse, rng, report), rng)
        else:
            found = _from_draws(prepared, idata, target_mcse, rng, report)
    warn_if_unreliable({chosen.model.name or "model": found.problems})
    return found


def generator(random_seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError):
        raise ModelError(
            f"random_seed must be a whole number from 0 up, or a Generator, not {random_seed!r}."
        ) from None


def resolve_seed(random_seed: Seed) -> int:
    """A seed that can be written in a report, drawn afresh if none was given."""
    rng = generator(random_seed)
    return int(random_seed if isinstance(random_seed, int | np.integer) else rng.integers(2**31))


def generator_for(name: str, *seed: int) -> np.random.Generator:
    """Seeding by name keeps a result the same when hypotheses are reordered or added."""
    return np.random.default_rng([*seed, len(name), *name.encode()])


def warn_if_unreliable(problems: Mapping[str, tuple[str, ...]]) -> None:
    ours = (str(Path(__file__).parent),)  # so that the warning points at the user's line
    for name, found in problems.items():
        if found:
            message = f'The evidence for "{name}" is unreliable. {found[0]}'
            warnings.warn(message, EvidenceWarning, skip_file_prefixes=ours)


def estimate_each(
    hypotheses: Mapping[str, Prepared], target_mcse: float | None, seed: int, progressbar: bool
) -> dict[str, Evidence]:
    results = {}
    for name, prepared in hypotheses.items():
        rng = generator_for(name, seed)
        with naming(name), progress(name, show=progressbar) as report:
            solution = solve(prepared.problem, target_mcse, rng, report)
            results[name], _ = _packaged(prepared, solution, rng)
    return results


def _packaged(
    prepared: Prepared, solution: Solution, rng: np.random.Generator
) -> tuple[Evidence, Array]:
    """The result, and its draws as points of the whole integrand."""
    problem, top, figures = prepared.problem, solution.top, dict(solution.top.figures)
    points, statistics, stages = top.points(rng), {}, {}
    with steadily():
        if top.run and top.draws:
            first_pass = top.run.first_pass
            statistics = {"log_target": top.draws.log_base + top.draws.log_ratio}
            stages = {
                "temperature": first_pass.temperatures,
                "acceptance_rate": first_pass.acceptance,
            }
        complete = problem.whole.complete(points, rng)
        idata = prepared.datatree(complete, rng, statistics=statistics, stages=stages)
    if problem.prior:
        figures |= {"log_prior_mass": solution.mass.log, "log_prior_mass_mcse": solution.mass.mcse}
    remarks = solution.problems, solution.notes
    return Evidence(solution.log_z, solution.mcse, idata, *remarks, figures), points


def _from_draws(
    prepared: Prepared,
    idata: xr.DataTree,
    target_mcse: float | None,
    rng: np.random.Generator,
    report: Report,
) -> Evidence:
    whole, hypothesis = prepared.problem.whole, prepared.hypothesis
    if hypothesis.intercepts:
        idata = hypothesis.intercepts.sampled(idata)
    with steadily():
        chains = coordinates_of(idata, hypothesis.model, whole)
        one_labelling = (folded(whole) or whole).reduce  # chains may each keep to a different one
        points = one_labelling(chains.reshape(len(chains), -1))
        ess, problems = reliability.of_chains(points.reshape(chains.shape))
    start = evenly_weighted(points, float(np.median(ess)))
    solution = solve(prepared.problem, target_mcse, rng, report, start)
    found, draws = _packaged(prepared, solution, rng)
    if found.reliable and not problems:
        require_same_posterior(points, ess, one_labelling(draws), whole)
    return replace(found, problems=(*problems, *found.problems))
