"""Compare hypotheses: Bayes factors, posterior probabilities and decisions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bfcompare import decision
from bfcompare.agreement import Agreement, agreement
from bfcompare.comparability import require_same_data
from bfcompare.errors import ModelError
from bfcompare.estimation import (
    Evidence,
    Seed,
    estimate_each,
    prepare_each,
    resolve_seed,
    warn_if_unreliable,
)
from bfcompare.hypothesis import Hypothesis, as_hypotheses
from bfcompare.present.numbers import from_log, probability, with_error
from bfcompare.present.pages import Displayed, Page
from bfcompare.ratios import BayesFactor, Ratio

PriorProbs = Mapping[str, float] | Sequence[float] | pd.Series | None


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    """The evidence for each of several hypotheses. ``result[name]`` is one `Evidence`.

    Attributes
    ----------
    evidences : mapping
        Each hypothesis's `Evidence`.
    priors : mapping
        Each hypothesis's prior probability.
    checks : mapping
        How sampling agrees with the closed form, where there is one.
    notes : tuple of str
        What a reader should know about the comparison as a whole.
    seed : int or None
        Repeats the result, as ``random_seed``.

    Examples
    --------
    >>> coin = bf.families.proportion(4, 6, prior=pm.Beta.dist(1, 1))
    >>> result = bf.compare(coin, random_seed=1)
    >>> result.posterior_probs.round(3).to_dict()
    {'null': 0.621, 'alternative': 0.379}
    """

    evidences: Mapping[str, Evidence]
    priors: Mapping[str, float]
    checks: Mapping[str, Agreement] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    seed: int | None = None

    def __getitem__(self, name: str) -> Evidence:
        if name not in self.evidences:
            raise unknown_name(name, self.evidences)
        return self.evidences[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.evidences)

    def __len__(self) -> int:
        return len(self.evidences)

    @property
    def reliable(self) -> bool:
        """Whether every estimate passed its diagnostics."""
        return not self._problems(*self)

    def bayes_factor(self, hypothesis: str, /, over: str) -> BayesFactor:
        """How many times more probable the data are under `hypothesis` than under `over`."""
        names = hypothesis, over
        return BayesFactor("Bayes factor for", *self._log_ratio(*names), names, self._problems(*names))

    def prior_odds(self, hypothesis: str, /, over: str) -> Ratio:
        """The prior probability of `hypothesis` divided by that of `over`."""
        return Ratio("Prior odds of", self._log_prior_odds(hypothesis, over), 0.0, (hypothesis, over))

    def posterior_odds(self, hypothesis: str, /, over: str) -> Ratio:
        """The prior odds times the Bayes factor."""
        names = hypothesis, over
        log, mcse = self._log_ratio(*names)
        log += self._log_prior_odds(*names)
        return Ratio("Posterior odds of", log, mcse, names, self._problems(*names))

    @property
    def prior_probs(self) -> pd.Series:
        """Each hypothesis's prior probability."""
        return self.summary()["prior_prob"]

    @property
    def posterior_probs(self) -> pd.Series:
        """Each hypothesis's posterior probability. `summary` has their errors and logs."""
        return self.summary()["posterior_prob"]

    def summary(self) -> pd.DataFrame:
        """Every figure, with a row for each hypothesis, in the order they were given."""
        return self._table.copy()

    def decide(self, loss: decision.Loss | None = None) -> decision.Decision:
        """Choose the action with the least posterior expected loss.

        Parameters
        ----------
        loss : mapping or pandas.DataFrame, optional
            ``loss[action][hypothesis]``, or a table with a row for each action. By default the
            actions are the hypotheses, and a wrong choice loses 1.
        """
        log_probs, errors = self._table["log_posterior_prob"], self._table["mcse"].to_numpy()
        return decision.decide(log_probs, errors, loss, self._problems(*self))

    def _log_ratio(self, a: str, b: str) -> tuple[float, float]:
        first, second = self[a], self[b]
        if first.log_z == second.log_z == -math.inf:
            raise ModelError(f'The data are impossible under both "{a}" and "{b}".')
        return first.log_z - second.log_z, 0.0 if a == b else math.hypot(first.mcse, second.mcse)

    def _log_prior_odds(self, a: str, b: str) -> float:
        self[a], self[b]  # refuses an unknown name
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.log(self.priors[a]) - np.log(self.priors[b]))

    def _problems(self, *names: str) -> tuple[str, ...]:
        return tuple(f'"{n}": {p}' for n in dict.fromkeys(names) for p in self[n].problems[:1])

    @cached_property
    def _table(self) -> pd.DataFrame:
        log_z, mcse = np.array([(e.log_z, e.mcse) for e in self.evidences.values()]).T
        priors = np.array([self.priors[name] for name in self])
        log_probs, log_errors = log_posterior(log_z, mcse, priors)
        table = pd.DataFrame(
            {
                "log_z": log_z,
                "mcse": mcse,
                "prior_prob": priors,
                "posterior_prob": np.exp(log_probs),
                "posterior_prob_mcse": np.exp(log_probs) * log_errors,
                "log_posterior_prob": log_probs,
                "log_posterior_prob_mcse": log_errors,
                "reliable": [found.reliable for found in self.evidences.values()],
            },
            pd.Index(list(self), name="hypothesis"),
        )
        checks = pd.DataFrame.from_dict({n: vars(c) for n, c in self.checks.items()}, orient="index")
        return table.join(checks)

    def _page(self) -> Page:
        table = self._table.sort_values("log_z", ascending=False, kind="stable")
        best, *others = table.index
        factors = [self._log_ratio(name, best) for name in others]
        posterior = table["log_posterior_prob"], table["log_posterior_prob_mcse"]
        columns = {
            "hypothesis": [n if self[n].reliable else f"{n} (unreliable)" for n in table.index],
            "log Z": list(map(with_error, table["log_z"], table["mcse"])),
            "Bayes factor": ["1", *(from_log(*factor) for factor in factors)],
            "prior": [f"{p:.4g}" for p in table["prior_prob"]],
            "posterior": list(map(probability, *posterior)),
        }
        if self.checks:
            columns["exact log Z"] = [_checked(self.checks.get(name)) for name in table.index]
        lines = [self.bayes_factor(best, over=others[0]).in_words, *self.notes]
        lines += [f'"{name}": {note}' for name in self for note in self[name].notes]
        precision = "± one Monte Carlo error" if table["mcse"].any() else "exact"
        return Page(f'Bayes factors over "{best}" ({precision})', columns, lines, self._problems(*self))


def _checked(check: Agreement | None) -> str:
    if check is None:
        return ""
    z = "" if math.isnan(check.z) else f", z = {check.z:+.1f}"
    return f"{with_error(check.exact_log_z, 0)} ({check.verdict}{z})"


def log_posterior(log_z: Any, mcse: Any, priors: Any) -> tuple[Any, Any]:
    """Log posterior probabilities, and their errors by the delta method."""
    with np.errstate(divide="ignore"):
        log_joint = log_z + np.log(priors)
    log_probs = log_joint - logsumexp(log_joint)
    shares = np.square(np.exp(log_probs) * mcse)
    from_others = np.maximum(shares.sum() - shares, 0)
    return log_probs, np.sqrt(np.square(np.expm1(log_probs) * mcse) + from_others)


def unknown_name(name: Any, known: Any) -> ModelError:
    listed = ", ".join(f'"{other}"' for other in known)
    return ModelError(f'There is no hypothesis "{name}". The hypotheses are {listed}.')


def compare(
    hypotheses: Mapping[str, Any],
    *,
    prior_probs: PriorProbs = None,
    method: Literal["smc", "exact"] = "smc",
    target_mcse: float | None = None,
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
        only closed forms.
    target_mcse, random_seed, progressbar
        As in `evidence`; the target is for each hypothesis.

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
    named = as_hypotheses(hypotheses)
    if len(named) < 2:
        raise ModelError("A comparison needs at least two hypotheses. For one, use bf.evidence.")
    if method not in ("smc", "exact"):
        raise ModelError(f'method must be "smc" or "exact", not {method!r}.')
    priors = checked_priors(prior_probs, list(named))
    if method == "exact":
        notes = require_same_data(named)
        result = Comparison({n: _exact(n, h) for n, h in named.items()}, priors, notes=notes)
    else:
        problems, notes, seed = prepare_each(named), require_same_data(named), resolve_seed(random_seed)
        results, checks = estimate_each(problems, target_mcse, seed, progressbar), {}
        for name, hypothesis in named.items():
            if hypothesis.exact_log_z is not None:
                checks[name] = agreement(results[name], hypothesis.exact_log_z)
                results[name] = _flagged(results[name], checks[name])
        warn_if_unreliable(results)
        result = Comparison(results, priors, checks, notes, seed)
    if all(result[name].log_z == -math.inf or not priors[name] for name in named):
        raise ModelError(
            "The data are impossible under every hypothesis that has prior probability. Check "
            "that they lie within the support of each likelihood."
        )
    return result


def _exact(name: str, hypothesis: Hypothesis) -> Evidence:
    if hypothesis.exact_log_z is not None:
        return Evidence(hypothesis.exact_log_z)
    if not hypothesis.model.free_RVs:
        return estimate_each(prepare_each({name: hypothesis}), None, 0, progressbar=False)[name]
    raise ModelError(
        f'No exact marginal likelihood is known for "{name}". Use method="smc", or give it one '
        "with bf.Hypothesis(model, exact_log_z=...)."
    )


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
