"""Set SMC beside an exact answer."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bfcompare.conjugacy.draws import p_value
from bfcompare.conjugacy.solution import Solved, solve
from bfcompare.conjugacy.variables import NotConjugate
from bfcompare.exact.quadrature import log_integral_around
from bfcompare.model.datatree import datatree
from bfcompare.model.density import Density
from bfcompare.model.factors import Array
from bfcompare.model.hypothesis import Hypothesis, as_hypotheses, naming
from bfcompare.model.labelling import by_model_name
from bfcompare.pipeline.checks import check, problems
from bfcompare.pipeline.effort import Effort
from bfcompare.pipeline.estimate import Estimate, Integral, estimate
from bfcompare.pipeline.plan import plan_each
from bfcompare.pipeline.seeds import Seed, generator_for, resolve_seed
from bfcompare.present.progress import progress
from bfcompare.results.agreement import Agreement, agreement
from bfcompare.results.evidence import Evidence, warn_if_unreliable
from bfcompare.results.validation import Validation
from bfcompare.smc.work import reproducibly

#: Quadrature sums over discrete parameters if they have at most this many combinations.
MAX_COMBINATIONS = 1024
#: It covers this many continuous parameters.
MOST_BY_QUADRATURE = 2
#: Draws disagree with a conjugate posterior if right ones would be this unlikely to fit so badly.
_UNLIKELY_DRAWS = 1e-5


def validate(
    hypotheses: Mapping[str, Any] | Hypothesis | Any,
    *,
    target_mcse: float | None = None,
    budget: float = 1,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Validation:
    """Check SMC against a closed form, or against quadrature where there is none.

    The density that both of them integrate is held against PyMC's own as well.

    Parameters
    ----------
    hypotheses : mapping, Hypothesis or pm.Model
        A closed form comes from ``Hypothesis(model, exact_log_z=...)``, from a family, or from the
        model itself if it is conjugate, and then its draws are checked too. Quadrature covers any
        other model with up to two continuous parameters.
    target_mcse, budget, random_seed, progressbar
        As in `evidence`.

    Returns
    -------
    Validation

    Examples
    --------
    >>> with pm.Model() as coin:
    ...     _ = pm.Binomial("heads", 6, pm.Beta("p", 1, 1), observed=4)
    >>> bf.validate(coin, random_seed=1).passed
    True
    >>> bf.validate(bf.Hypothesis(coin, exact_log_z=np.log(1 / 6)), random_seed=1).passed
    False
    """
    named = as_hypotheses(hypotheses if isinstance(hypotheses, Mapping) else {"model": hypotheses})
    effort, seed, rows, results = Effort(target_mcse, budget), resolve_seed(random_seed), {}, {}
    for name, planned in plan_each(named).items():
        rng = generator_for(name, seed)
        with naming(name), progress(name, show=progressbar) as report:
            estimated = estimate(planned, effort, rng, report=report)
            checks = check(estimated, against_pymc=True)
        results[name] = found = Evidence(estimated.log_z, estimated.mcse, problems=problems(checks))
        solved = _solved(planned.hypothesis)
        source, verdict = _against_exact(estimated, found, solved, rng)
        draws_p = _of_draws(estimated, solved, rng) if solved else math.nan
        # Quadrature shares the translation, so it would agree with a wrong one.
        mistranslated = any(c.name == "translation" and c.status == "failed" for c in checks)
        if mistranslated or draws_p < _UNLIKELY_DRAWS:
            verdict = replace(verdict, verdict="disagrees")
        rows[name] = {
            "log_z": found.log_z,
            "mcse": found.mcse,
            "source": source,
            **vars(verdict),
            "draws_p": draws_p,
        }
    warn_if_unreliable({name: found.problems for name, found in results.items()})
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("hypothesis")
    alerts = tuple(f'"{name}": {p}' for name, found in results.items() for p in found.problems[:1])
    return Validation(table, alerts)


def _solved(hypothesis: Hypothesis) -> Solved | None:
    with suppress(NotConjugate):
        return solve(hypothesis)
    return None


def _of_draws(estimated: Estimate, solved: Solved, rng: np.random.Generator) -> float:
    planned = estimated.plan
    if not planned.posterior.graph.parameters:
        return math.nan
    with reproducibly():
        draws, _ = estimated.posterior.draws(rng)
        posterior = by_model_name(
            datatree(planned.graph, planned.translation, draws, rng)["posterior"]
        )
        return p_value(solved, {name: x.to_numpy() for name, x in posterior.items()})


def _against_exact(
    estimated: Estimate, found: Evidence, solved: Solved | None, rng: np.random.Generator
) -> tuple[str, Agreement]:
    hypothesis = estimated.plan.hypothesis
    if hypothesis.exact_log_z is not None:
        return "family" if hypothesis.source else "given", agreement(found, hypothesis.exact_log_z)
    if not estimated.plan.posterior.graph.parameters:
        return "", Agreement(math.nan, math.nan, "nothing sampled")
    if solved:
        return "closed form", agreement(found, solved.log_z)
    with np.errstate(all="ignore"):
        top = _by_quadrature(estimated.posterior, rng)
        mass = _by_quadrature(estimated.prior, rng) if estimated.prior else (0.0, 0.0)
    if top is None or mass is None:
        return "", Agreement(math.nan, math.nan, "no exact value")
    exact = top[0] - mass[0] + (hypothesis.log_jacobian or 0.0)
    return "quadrature", agreement(found, exact, top[1] + mass[1])


def _by_quadrature(sampled: Integral, rng: np.random.Generator) -> tuple[float, float] | None:
    """The log integral before any reduction, and its error. None if it has too many parameters."""
    integrand = Density(graph := sampled.step.graph)
    discrete, continuous = integrand.discrete, ~integrand.discrete
    if continuous.sum() > MOST_BY_QUADRATURE:
        return None
    draws = integrand.draw(20_000, rng)
    near = sampled.draws(rng)[0].table(graph.parameters)
    combinations = _combinations(integrand, np.hstack([draws, near]))
    if combinations is None:
        return None

    def log_f(points: Array) -> Array:
        full, total = np.empty((len(discrete), points.shape[1])), np.full(points.shape[1], -np.inf)
        full[continuous] = points
        for combination in combinations:
            full[discrete] = np.array(combination)[:, None]
            values = np.add(*integrand(full))
            total = np.logaddexp(total, np.where(values < np.inf, values, -np.inf))
        return total

    if not continuous.any():
        return float(log_f(np.empty((0, 1)))[0]), 0.0
    budget = min(4e6, 1e10 / (integrand.cost + 50) / len(combinations))
    return log_integral_around(log_f, near[continuous], draws[continuous], budget)


def _combinations(integrand: Density, draws: Array) -> list[tuple[float, ...]] | None:
    """Every value of the discrete parameters that the prior allows, out to far past its draws."""
    supports = []
    for row in np.flatnonzero(integrand.discrete):
        low, high = draws[row].min(), draws[row].max()
        if high - low > MAX_COMBINATIONS:
            return None
        values = np.arange(low - 200, high + 201)
        trial = np.repeat(draws[:, :8], len(values), axis=1)
        trial[row] = np.tile(values, 8)
        allowed = np.isfinite(integrand(trial)[0]).reshape(8, -1).any(axis=0)
        supports.append(np.union1d(values[allowed], draws[row]))
    return list(product(*supports)) if math.prod(map(len, supports)) <= MAX_COMBINATIONS else None
