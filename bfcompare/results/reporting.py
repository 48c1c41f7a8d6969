"""A comparison as Markdown for a paper."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from bfcompare.conjugacy.variables import listed
from bfcompare.errors import ModelError
from bfcompare.model.labelling import by_model_name
from bfcompare.present.numbers import from_log, probability, with_error
from bfcompare.present.pages import Page
from bfcompare.results.decision import Decision

#: Variables with more entries than this are left out of the table of estimates.
_MOST_ENTRIES = 12


@cache
def versions() -> dict[str, str]:
    return {
        name: version(name) for name in ("bfcompare", "pymc", "pytensor", "arviz", "numpy", "scipy")
    }


def report(result: Any, decision: Any, sensitivity: Any) -> str:
    """`result` is a `Comparison`."""
    if not (decision is None or isinstance(decision, Decision)):
        raise ModelError("decision must be what decide returns: decision=result.decide(loss).")
    if not (sensitivity is None or hasattr(sensitivity, "changes")):
        raise ModelError("sensitivity must be what bf.sensitivity returns.")
    best, *others = result.ranked
    pages = [_hypotheses(result), _evidence(result, best, others), _probabilities(result)]
    pages += [page for page in (_estimates(result), _checks(result)) if any(page.columns.values())]
    if sensitivity is not None:
        lines = [sensitivity.in_words(best, over=other) for other in others]
        pages.append(Page("Sensitivity to the prior", lines=lines, alerts=sensitivity.alerts))
    if decision is not None:
        pages.append(decision.page())
    software = ", ".join(f"{name} {number}" for name, number in result.versions.items())
    method = (
        "Marginal likelihoods were computed exactly, by closed form or quadrature."
        if result.seed is None
        else "Marginal likelihoods were estimated by sequential Monte Carlo, with random seed "
        f"{result.seed}. Each ± is one Monte Carlo standard error."
    )
    pages.append(Page("Method", lines=[f"{method} Logs are natural. Software: {software}."]))
    return "\n\n".join(page.markdown() for page in pages) + "\n"


def _hypotheses(result: Any) -> Page:
    texts = result.statements.texts

    def stated(name: str, part: str) -> list[str]:
        return [f"{variable} ~ {text}" for variable, text in texts[name][part].items()]

    columns = {
        "hypothesis": list(result),
        "likelihood": ["; ".join(stated(name, "likelihood")) for name in result],
        "priors": [
            "; ".join([*stated(n, "prior"), *texts[n]["notes"].values()]) or "none" for n in result
        ],
    }
    notes = [f'"{name}": {note}' for name in result for note in result[name].notes]
    return Page("Hypotheses", columns, [*result.differing_priors, *result.notes, *notes])


def _evidence(result: Any, best: str, others: list[str]) -> Page:
    lines = []
    for other in others:
        factor = result.bayes_factor(best, over=other)
        lines.append(
            f'The Bayes factor for "{best}" over "{other}" is {from_log(factor.log, factor.mcse)} '
            f"(log {with_error(factor.log, factor.mcse)}). {factor.in_words}"
            + " That is too close to 1 to tell them apart, and rules out neither."
            * (factor.log < math.log(3))
        )
    return Page("Evidence", lines=lines, alerts=result.problems)


def _probabilities(result: Any) -> Page:
    table = result.summary()
    posterior = table["log_posterior_prob"], table["log_posterior_prob_mcse"]
    columns = {
        "hypothesis": list(result),
        "log marginal likelihood": list(map(with_error, table["log_z"], table["mcse"])),
        "prior probability": [f"{p:.4g}" for p in table["prior_prob"]],
        "posterior probability": list(map(probability, *posterior)),
    }
    return Page("Probabilities", columns, ["They assume that one of these hypotheses holds."])


def _estimates(result: Any) -> Page:
    rows = [
        (name, label, *_summary(values))
        for name in result
        if result[name].idata is not None
        for label, values in _scalars(result[name].idata["posterior"])
        if (values != values[0, 0]).any()
    ]
    titles = "hypothesis", "variable", "posterior mean", "sd", "95% interval"
    columns = {title: [row[i] for row in rows] for i, title in enumerate(titles)}
    return Page("Estimates, given each hypothesis", columns, ["Intervals are equal-tailed."])


def _scalars(posterior: Any) -> Iterator[tuple[str, Any]]:
    """The label and draws of each entry of each small variable."""
    for variable, draws in by_model_name(posterior).items():
        entries, dims = draws.shape[2:], draws.dims[2:]
        for index in np.ndindex(entries) if math.prod(entries) <= _MOST_ENTRIES else ():
            labels = ", ".join(str(draws[d].values[i]) for d, i in zip(dims, index, strict=True))
            values = draws.to_numpy()[(..., *index)].astype(float)
            yield f"{variable}[{labels}]" if dims else variable, values


def _summary(values: np.ndarray[Any, Any]) -> tuple[str, str, str]:
    from arviz_stats.base import array_stats  # slow to import

    with np.errstate(all="ignore"):
        sd = values.std()
    if not 0 < sd < math.inf:  # a Deterministic may overflow, or be undefined at some draws
        return "n/a", "n/a", "n/a"
    mean = with_error(values.mean(), float(array_stats.mcse(values, method="mean")))
    decimals = max(1 - math.floor(math.log10(sd)), 0)
    low, high = np.quantile(values, [0.025, 0.975])
    return mean, f"{sd:.{decimals}f}", f"{low:.{decimals}f} to {high:.{decimals}f}"


def _checks(result: Any) -> Page:
    names = [
        name
        for name in result
        if "importance_ess" in result[name].diagnostics or name in result.checks
    ]

    def figures(key: str, form: str) -> list[str]:
        found = (result[name].diagnostics.get(key) for name in names)
        return ["n/a" if value is None else format(value, form) for value in found]

    columns = {
        "hypothesis": names,
        "exact log marginal likelihood": [
            str(result.checks.get(name, "not known")) for name in names
        ],
        "effective draws": figures("importance_ess", ",.0f"),
        "Pareto k": figures("pareto_k", ".2f"),
        "R-hat": figures("r_hat", ".2f"),
        "diagnostics": ["passed" if result[name].reliable else "FAILED" for name in names],
    }
    return Page(
        "Checks",
        columns,
        [
            "Pareto k and R-hat apply only where the weights are uneven.",
            *other_checks(result.unchecked),
        ],
    )


def other_checks(unchecked: Mapping[str, str]) -> list[str]:
    """One line for the hypotheses that lack an exact value for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in unchecked.items():
        names.setdefault(reason, []).append(name)
    return [f"{listed(own)}: {reason}" for reason, own in names.items()]
