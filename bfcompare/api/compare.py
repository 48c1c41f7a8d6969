"""Weigh hypotheses against each other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bfcompare.api.evidence import evidence_of_each
from bfcompare.api.validate import MOST_BY_QUADRATURE
from bfcompare.conjugacy.solution import exact_log_z
from bfcompare.errors import ModelError, unknown_name
from bfcompare.model.hypothesis import Hypothesis, as_hypotheses, naming
from bfcompare.model.same_data.guard import require_same_data
from bfcompare.pipeline.effort import Effort
from bfcompare.pipeline.plan import Plan, plan_each
from bfcompare.pipeline.seeds import Seed, resolve_seed
from bfcompare.present.numbers import with_error
from bfcompare.results.agreement import Agreement, agreement
from bfcompare.results.comparison import Comparison
from bfcompare.results.evidence import Evidence, warn_if_unreliable
from bfcompare.results.statements import Statements

type PriorProbs = Mapping[str, float] | Sequence[float] | pd.Series | None

#: Rounding may move a log Bayes factor by this much, or by this share of it.
_SMALLEST_DIFFERENCE, _DIGITS_WANTED = 1e-4, 1e-6


def compare(
    hypotheses: Mapping[str, Any],
    *,
    prior_probs: PriorProbs = None,
    method: Literal["smc", "exact"] = "smc",
    target_mcse: float | None = None,
    budget: float = 1,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Comparison:
    """Weigh two or more hypotheses about the same data.

    Parameters
    ----------
    hypotheses : mapping
        From names to PyMC models or `Hypothesis` objects.
    prior_probs : mapping or sequence, optional
        Each hypothesis's prior probability; equal by default.
    method : {"smc", "exact"}
        ``"smc"`` samples, and checks against a closed form where there is one. ``"exact"`` uses
        only closed forms. A conjugate model's is read off it, as by `closed_form`.
    target_mcse, budget, random_seed, progressbar
        As in `evidence`; the target and the budget are for each hypothesis.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> x = [0.8, -0.4, 0.1, 0.0, 1.2, 0.8, 1.0, 0.9]
    >>> with pm.Model() as null:
    ...     _ = pm.Normal("x", 0, 1, observed=x)
    >>> with pm.Model() as effect:
    ...     _ = pm.Normal("x", pm.Normal("mu", 0, 1), 1, observed=x)
    >>> result = bf.compare({"null": null, "effect": effect}, random_seed=1)
    >>> round(result.bayes_factor("effect", over="null").value, 3)
    0.977
    """
    named, effort = as_hypotheses(hypotheses), Effort(target_mcse, budget)
    if len(named) < 2:
        raise ModelError("A comparison needs at least two hypotheses. For one, use bf.evidence.")
    if method not in ("smc", "exact"):
        raise ModelError(f'method must be "smc" or "exact", not {method!r}.')
    priors, statements = checked_priors(prior_probs, list(named)), Statements(named)
    if method == "exact":
        notes = require_same_data(named)
        evidences = {name: _exact(name, hypothesis) for name, hypothesis in named.items()}
        result = Comparison(evidences, priors, statements, notes=notes)
    else:
        plans, notes = plan_each(named), require_same_data(named)
        seed = resolve_seed(random_seed)
        evidences = evidence_of_each(plans, effort, seed, progressbar)
        checks, unchecked = _against_exact(plans, evidences)
        evidences |= {name: _flagged(evidences[name], check) for name, check in checks.items()}
        warn_if_unreliable({name: found.problems for name, found in evidences.items()})
        result = Comparison(evidences, priors, statements, checks, notes, seed, unchecked=unchecked)
    if all(result[name].log_z == -math.inf or not priors[name] for name in named):
        raise ModelError(
            "The data are impossible under every hypothesis that has prior probability. Check "
            "that they lie within the support of each likelihood."
        )
    _require_enough_digits(sorted(result[name].log_z for name in named)[-2:])
    return result


def _require_enough_digits(best_two: list[float]) -> None:
    """A vast term that two hypotheses share can round their difference away."""
    second, best = best_two
    if math.ulp(best) > max(_SMALLEST_DIFFERENCE, _DIGITS_WANTED * (best - second)):
        raise ModelError(
            f"log Z is about {best:.3g} under the best two hypotheses, so rounding hides their "
            "difference. Neither fits the data: check the units of the noise."
        )


def _exact(name: str, hypothesis: Hypothesis) -> Evidence:
    with naming(name):
        exact, reason = exact_log_z(hypothesis)
    if exact is not None:
        return Evidence(exact)
    if not hypothesis.model.free_RVs:
        return evidence_of_each(plan_each({name: hypothesis}), Effort(), 0, progressbar=False)[name]
    raise ModelError(
        f'No exact marginal likelihood is known for "{name}", as {reason}. Use method="smc", or '
        "give it one with bf.Hypothesis(model, exact_log_z=...)."
    )


def _against_exact(
    plans: Mapping[str, Plan], evidences: Mapping[str, Evidence]
) -> tuple[dict[str, Agreement], dict[str, str]]:
    """How each estimate agrees with its exact value; and for those with none, what checks them."""
    checks, unchecked = {}, {}
    for name, planned in plans.items():
        graph = planned.posterior.graph
        if not graph.parameters and planned.hypothesis.exact_log_z is None:
            continue
        exact, reason = exact_log_z(planned.hypothesis)
        if exact is not None:
            checks[name] = agreement(evidences[name], exact)
        elif not planned.has_nothing_to_sample:
            few = sum(p.size for p in graph.parameters if not p.discrete) <= MOST_BY_QUADRATURE
            other = (
                "bf.validate can check it by quadrature."
                if few
                else "It rests on the diagnostics alone."
            )
            unchecked[name] = f"No closed form is known, as {reason}. {other}"
    return checks, unchecked


def _flagged(found: Evidence, check: Agreement) -> Evidence:
    if check.verdict != "disagrees":
        return found
    problem = (
        f"The model gives log Z = {with_error(found.log_z, found.mcse)}, but its exact value is "
        f"given as {check.exact_log_z:.6f}. Check that the closed form is for this model and "
        "keeps every constant; bf.validate on the bare model gives a third opinion."
    )
    return replace(found, problems=(*found.problems, problem))


def checked_priors(prior_probs: Any, names: list[str]) -> dict[str, float]:
    if prior_probs is None:
        return dict.fromkeys(names, 1 / len(names))
    if hasattr(prior_probs, "keys"):
        for name in dict(prior_probs):
            if name not in names:
                raise unknown_name(name, names)
        prior_probs = [prior_probs.get(name, math.nan) for name in names]
    values = pd.to_numeric(np.ravel(prior_probs), errors="coerce").astype(float)
    if len(values) != len(names) or np.isnan(values).any():
        raise ModelError(f"prior_probs must give a number for each of {names}.")
    if (values < 0).any() or abs(values.sum() - 1) > 1e-6:
        raise ModelError(
            f"prior_probs must not be negative and must sum to one, but {values.tolist()} sum to "
            f"{values.sum():g}. If they are odds, divide them by their sum."
        )
    return dict(zip(names, (values / values.sum()).tolist(), strict=True))
