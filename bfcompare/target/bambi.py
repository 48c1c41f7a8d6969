"""Read a Bambi model, without depending on Bambi."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bfcompare.errors import ModelError


def is_bambi(candidate: Any) -> bool:
    return any(cls.__module__ == "bambi.models" for cls in type(candidate).__mro__)


@dataclass(frozen=True)
class Intercepts:
    """Bambi samples an intercept for centred predictors, but reports the one for raw predictors."""

    #: For each intercept, the means of each term's columns.
    means: dict[str, dict[str, np.ndarray[Any, Any]]]

    def reported(self, idata: xr.DataTree) -> xr.DataTree:
        return self._shifted(idata, -1)

    def sampled(self, idata: xr.DataTree) -> xr.DataTree:
        return self._shifted(idata, 1)

    def in_condition(self, condition: Any, variables: dict[str, Any]) -> Any:
        """Apply a condition to the intercepts as they are reported."""
        reported = dict(variables)
        for name, terms in self.means.items():
            for term, means in terms.items():
                levels = variables[term].ndim > variables[name].ndim
                shift = means @ variables[term] if levels else means[0] * variables[term]
                reported[name] = reported[name] - shift
        return condition(reported)

    def _shifted(self, idata: xr.DataTree, sign: int) -> xr.DataTree:
        posterior = idata["posterior"].to_dataset()
        for name, terms in self.means.items():
            for term, means in terms.items() if {name, *terms} <= set(posterior) else ():
                levels = [dim for dim in posterior[term].dims if dim not in posterior[name].dims]
                weights = xr.DataArray(means if levels else means[0], dims=levels)
                posterior[name] = posterior[name] + sign * (posterior[term] * weights).sum(levels)
        shifted = idata.copy()
        shifted["posterior"] = xr.DataTree(posterior)
        return shifted


def read(model: Any) -> tuple[pm.Model, Intercepts]:
    _require_stated_priors(model)
    built = copy.copy(model)  # building sets attributes, and the model is the user's
    built.build()
    if (dropped := len(model.data) - len(model.response_term.data)) > 0:
        raise ModelError(
            f"Bambi dropped {dropped:,} rows with missing values, and another formula would drop "
            "others. Drop them from the data yourself, once, for every hypothesis."
        )
    means = {}
    for part in model.conditional_parameters.values():
        if part.intercept_term and model.center_predictors:
            means[_name(part.intercept_term)] = {
                _name(term): np.atleast_1d(term.data.mean(axis=0))
                for term in part.common_terms.values()
            }
    return built.backend.model, Intercepts(means)


def _name(term: Any) -> str:
    return term.alias or term.name


def _require_stated_priors(model: Any) -> None:
    parts = model.conditional_parameters.values()
    priors = {term.name: term.prior for part in parts for term in part.terms.values()}
    priors |= {name: part.prior for name, part in model.marginal_parameters.items()}
    # set_priors clears the flag of every prior, but scaling leaves a trace: numbers with no end.
    later = model._added_priors
    restated = set(later.get("priors") or ())
    automatic = [
        name
        for name, prior in priors.items()
        if hasattr(prior, "auto_scale")
        and (
            prior.auto_scale
            or "Flat" in prior.name
            or (later and name not in restated and _scaled(prior))
        )
    ]
    if automatic:
        listed = ", ".join(f'"{name}": bmb.Prior(...)' for name in automatic)
        raise ModelError(
            f"Bambi chose the priors of {automatic} itself. Its priors are flat or scaled from the "
            "data, and change when a predictor is added or shifted, so a Bayes factor from them is "
            f"arbitrary. State each one: bmb.Model(..., priors={{{listed}}}), as in "
            'bmb.Prior("Normal", mu=0, sigma=1).'
            + " State them in one call, since set_priors hides which were yours."
            * bool(later)
        )


def _scaled(prior: Any) -> bool:
    return any(
        _scaled(value)
        if hasattr(value, "args")
        else not np.allclose(value, np.round(value, 5), 0, 1e-12)
        for value in prior.args.values()
        if hasattr(value, "args") or np.asarray(value).dtype.kind == "f"
    )
