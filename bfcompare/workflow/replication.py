"""How well each hypothesis, having learnt from one study, predicts the next."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from bfcompare.api.compare import PriorProbs, compare
from bfcompare.errors import ModelError
from bfcompare.pipeline.seeds import Seed, resolve_seed
from bfcompare.results.comparison import Comparison
from bfcompare.results.evidence import Evidence
from bfcompare.workflow import rows

_NOTE = (
    "Each log Z is that of the new data, given the original data. The draws are from the posterior "
    "given both."
)


def replication(
    build: Callable[[Any], Mapping[str, Any]],
    original: Any,
    new: Any,
    *,
    prior_probs: PriorProbs = None,
    method: Literal["smc", "exact"] = "smc",
    target_mcse: float | None = None,
    budget: float = 1,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Comparison:
    """Compare hypotheses on new data, with each one's prior updated by the original data.

    The evidence of both studies together is divided by that of the original (Ly, Etz, Marsman and
    Wagenmakers, 2019), so no posterior has to be approximated. The studies share every parameter.

    Parameters
    ----------
    build : callable
        Takes data and returns the hypotheses, as in `sequential`. Its priors must not depend on the
        data, apart from those of the families.
    original, new : array_like, pandas.DataFrame, tuple or mapping
        In the same form. The rows of `new` are put after those of `original`.
    prior_probs, method, target_mcse, budget, random_seed, progressbar
        As in `compare`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> def build(flips):
    ...     return bf.families.proportion(sum(flips), len(flips), prior=pm.Beta.dist(1, 1))
    >>> result = bf.replication(build, [1, 1, 1], [1], method="exact")
    >>> round(result.bayes_factor("alternative", over="null"), 3)
    1.6
    """
    rows.require_builder(build)
    seed, target = resolve_seed(random_seed), target_mcse and target_mcse / math.sqrt(2)
    first, both = (
        compare(
            build(data),
            prior_probs=prior_probs,
            method=method,
            target_mcse=target,
            budget=budget,
            random_seed=seed + offset,
            progressbar=progressbar,
        )
        for offset, data in ((1, original), (0, rows.joined(original, new)))
    )
    if set(first) != set(both):
        raise ModelError(
            f"The builder returned {list(first)} and then {list(both)}. Keep to the same names."
        )
    evidences = {name: _given(name, both[name], first[name]) for name in both}
    return replace(both, evidences=evidences, checks={}, notes=(*both.notes, _NOTE))


def _given(name: str, both: Evidence, first: Evidence) -> Evidence:
    if first.log_z == -math.inf:
        raise ModelError(
            f'The original data are impossible under "{name}", so it cannot learn. Leave it out.'
        )
    problems = (*both.problems, *(f"On the original data: {x}" for x in first.problems))
    return replace(
        both,
        log_z=both.log_z - first.log_z,
        mcse=math.hypot(both.mcse, first.mcse),
        problems=problems,
    )
