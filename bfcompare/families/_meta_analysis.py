"""Is there an effect across studies, and do they differ? (Gronau and others, 2021)"""

from functools import partial
from typing import Any

import pymc as pm

from bfcompare.errors import ModelError
from bfcompare.families.common import data
from bfcompare.families.common.priors import as_prior, can_be_negative
from bfcompare.model.hypothesis import Hypothesis, Source
from bfcompare.results.probabilities import name_of


def meta_analysis(
    effects: Any, errors: Any, *, prior: Any, heterogeneity: Any
) -> dict[str, Hypothesis]:
    """Fixed and random effects, each with and without an effect.

    The result's ``inclusion`` averages over them: it has a Bayes factor for the effect, and one for
    heterogeneity.

    Parameters
    ----------
    effects, errors : array_like
        Each study's estimate, and its standard error.
    prior : distribution
        For the mean effect, ``mu``, in the units of the estimates.
    heterogeneity : distribution
        For the standard deviation of the studies' own effects, ``tau``, in the same units.

    Returns
    -------
    dict
        The hypotheses ``"null"``, ``"effect"``, ``"heterogeneity"`` and
        ``"effect + heterogeneity"``.

    Examples
    --------
    >>> priors = {"prior": pm.Normal.dist(0, 0.5), "heterogeneity": pm.HalfNormal.dist(0.2)}
    >>> studies = bf.families.meta_analysis([0.3, 0.5, 0.1], [0.15, 0.2, 0.1], **priors)
    >>> bf.compare(studies, random_seed=1).inclusion.index.tolist()
    ['effect', 'heterogeneity']
    """
    estimates, spreads = (
        data.numbers("effects", effects),
        data.numbers("errors", data.partner(effects, errors)),
    )
    if len(estimates) != len(spreads) or (spreads <= 0).any():
        raise ModelError(
            f"errors must have a positive standard error for each of the {len(estimates)} effects."
        )
    of_mean, of_spread = as_prior(prior), as_prior(heterogeneity, "heterogeneity")
    if can_be_negative(of_spread.dist()):
        raise ModelError(
            "The distribution given as heterogeneity= can be negative, but it is for a standard "
            "deviation. Use one on positive numbers, such as pm.HalfNormal.dist(0.2)."
        )

    def build(terms: list[str]) -> pm.Model:
        with pm.Model(model=None) as model:
            mu = of_mean.variable("mu") if "effect" in terms else 0.0
            tau = of_spread.variable("tau") if "heterogeneity" in terms else 0.0
            pm.Normal("effects", mu, (spreads**2 + tau**2) ** 0.5, observed=estimates)
        return model

    source = Source("meta_analysis", data.fingerprint(estimates))
    options: list[list[str]] = [[], ["effect"], ["heterogeneity"], ["effect", "heterogeneity"]]
    return {name_of(terms): Hypothesis(partial(build, terms), source=source) for terms in options}
