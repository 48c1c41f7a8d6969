"""Average posteriors and predictions over hypotheses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants

from bfcompare.errors import ModelError, unknown_name
from bfcompare.estimation import Evidence, warn_if_unreliable
from bfcompare.hypothesis import Hypothesis
from bfcompare.smc.sample import allotted
from bfcompare.target.checks import fitted_value
from bfcompare.target.datatree import CHAINS, DRAWS


def draws_of(evidences: Mapping[str, Evidence]) -> dict[str, xr.DataTree]:
    trees = {name: found.idata for name, found in evidences.items() if found.idata is not None}
    if len(trees) < len(evidences):
        raise ModelError(
            'This needs posterior draws, and method="exact" makes none. Use method="smc".'
        )
    return trees


def posterior(
    evidences: Mapping[str, Evidence],
    probs: pd.Series,
    variable: str,
    fixed: Any,
    rng: np.random.Generator,
) -> xr.DataTree:
    warn_if_unreliable({name: found.problems for name, found in evidences.items()})
    if not isinstance(variable, str):
        raise ModelError(f"variable must be one name, not {variable!r}. Average each in turn.")
    trees = draws_of(evidences)
    having: dict[str, Any] = {
        n: tree["posterior"][variable] for n, tree in trees.items() if variable in tree["posterior"]
    }
    if not having:
        known = sorted({str(v) for tree in trees.values() for v in tree["posterior"].data_vars})
        raise ModelError(f'No hypothesis has a variable "{variable}". The variables are {known}.')
    values = fixed if isinstance(fixed, Mapping) else dict.fromkeys(trees, fixed)
    for name in set(values) - set(trees):
        raise unknown_name(name, trees)
    like = max(having.values(), key=lambda array: array.ndim)
    arrays = [_laid_out(like, variable, name, having.get(name), values.get(name)) for name in trees]
    chosen = allotted(probs.to_numpy(), CHAINS, DRAWS, rng)
    mixed = np.array(arrays)[chosen, np.arange(CHAINS)[:, None], np.arange(DRAWS)]
    which = xr.DataArray(
        chosen, {dim: like[dim] for dim in ("chain", "draw")}, attrs={"names": list(trees)}
    )
    groups = {
        "posterior": like.copy(data=mixed).to_dataset(),
        "sample_stats": which.to_dataset(name="hypothesis"),
    }
    return xr.DataTree.from_dict(groups)


def _laid_out(like: xr.DataArray, variable: str, name: str, draws: Any, fixed: Any) -> Any:
    """One hypothesis's draws, or else its fixed value, in the shape of `like`."""
    if draws is not None:
        if draws.ndim > 2 and not (draws.sizes == like.sizes and draws.coords.equals(like.coords)):
            raise ModelError(
                f'"{variable}" has other dimensions or labels in "{name}" than elsewhere.'
            )
        return draws.broadcast_like(like).values
    if fixed is None:
        raise ModelError(
            f'Hypothesis "{name}" has no variable "{variable}". If it fixes the value, say at '
            f'what: result.average("{variable}", fixed={{"{name}": 0.0}}).'
        )
    return np.broadcast_to(fitted_value(variable, fixed, like.shape[2:]), like.shape)


def predictions(
    evidences: Mapping[str, Evidence],
    probs: pd.Series,
    hypotheses: Mapping[str, Hypothesis],
    rng: np.random.Generator,
) -> xr.DataTree:
    import arviz as az  # slow to import

    warn_if_unreliable({name: found.problems for name, found in evidences.items()})
    trees = draws_of(evidences)
    shapes = {
        name: {str(v): x.shape for v, x in tree["observed_data"].data_vars.items()}
        if "observed_data" in tree
        else {}
        for name, tree in trees.items()
    }
    if not all(found and found == shapes[probs.index[0]] for found in shapes.values()):
        raise ModelError(
            "Predictions can be averaged only if every hypothesis has the same observed variables, "
            f"with the same shapes, but they have {shapes}. Name and group the data alike in each."
        )
    _require_changed_alike(trees, hypotheses)
    observed, predicted = trees[probs.index[0]]["observed_data"].to_dataset(), []
    for name, tree in trees.items():
        if not tree["observed_data"].to_dataset().equals(observed):
            raise ModelError(
                f'The data of "{name}" are in another order or scale, so its predictions are too.'
            )
        intercepts = hypotheses[name].intercepts
        predicted.append(
            pm.sample_posterior_predictive(
                intercepts.sampled(tree) if intercepts else tree,
                model=hypotheses[name].model,
                random_seed=rng,
                progressbar=False,
            )
        )
    if len({str(dict(p["posterior_predictive"].sizes)) for p in predicted}) > 1:
        raise ModelError("The predictions differ in shape. Use pm.set_data alike on every model.")
    # ArviZ needs two or more, and at least one draw from each.
    weights = np.maximum(probs.to_numpy(), 1.5 / (CHAINS * DRAWS))
    return az.weight_predictions(predicted, weights, random_seed=int(rng.integers(2**31)))


def _require_changed_alike(
    trees: Mapping[str, xr.DataTree], hypotheses: Mapping[str, Hypothesis]
) -> None:
    """Predictions use each pm.Data as it is now. What the models shared, they must still share."""
    now: dict[tuple[str, bytes], Any] = {}
    for name, tree in trees.items():
        for variable, value in find_constants(hypotheses[name].model).items():
            then = tree["constant_data"].to_dataset()[variable].values.tobytes()
            if not np.array_equal(now.setdefault((variable, then), value), value):
                raise ModelError(
                    f'pm.Data "{variable}" has changed in some hypotheses but not alike in others, '
                    "so they predict different things. Use pm.set_data alike on every model."
                )
