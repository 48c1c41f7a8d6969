"""Average posteriors and predictions over hypotheses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations
from pytensor.graph.traversal import ancestors

from bfcompare.errors import ModelError, unknown_name
from bfcompare.model.datatree import CHAINS, DRAWS
from bfcompare.model.hypothesis import Hypothesis
from bfcompare.model.labelling import SAMPLE_DIMS, by_model_name, has_tuples, labelled
from bfcompare.model.refusals import fitted_value
from bfcompare.results.evidence import Evidence, warn_if_unreliable
from bfcompare.results.storage import storable
from bfcompare.smc.sample import allotted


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
    draws = {name: by_model_name(tree["posterior"]) for name, tree in trees.items()}
    known = {v: v for found in draws.values() for v in found}
    # A variable that was renamed in the draws answers to both names.
    aliases = {x.name: v for found in draws.values() for v, x in found.items()} | known
    if variable not in aliases:
        raise ModelError(
            f'No hypothesis has a variable "{variable}". The variables are {sorted(known)}.'
        )
    variable = aliases[variable]
    having = {name: _in_full(found[variable]) for name, found in draws.items() if variable in found}
    values = fixed if isinstance(fixed, Mapping) else dict.fromkeys(trees, fixed)
    for name in set(values) - set(trees):
        raise unknown_name(name, trees)
    like = max(having.values(), key=lambda array: array.ndim)
    arrays = [_laid_out(like, variable, name, having.get(name), values.get(name)) for name in trees]
    chosen = allotted(probs.to_numpy(), CHAINS, DRAWS, rng)
    groups = {
        "posterior": like.copy(data=_mixed(arrays, chosen)).to_dataset(),
        "sample_stats": _origins(chosen, list(trees)),
    }
    return xr.DataTree.from_dict(groups)


def _in_full(draws: xr.DataArray) -> xr.DataArray:
    """A very large model keeps fewer draws, which are then used more than once."""
    return draws.isel(draw=np.arange(DRAWS) % draws.sizes["draw"]).assign_coords(draw=range(DRAWS))


def _mixed(arrays: list[Any], chosen: Any) -> Any:
    """Each draw of each chain, from the array of the hypothesis that was chosen for it."""
    whole = [np.take(np.asarray(x), range(DRAWS), axis=1, mode="wrap") for x in arrays]
    return np.array(whole)[chosen, np.arange(CHAINS)[:, None], np.arange(DRAWS)]


def _origins(chosen: Any, names: list[str]) -> xr.Dataset:
    coords = {"chain": np.arange(CHAINS), "draw": np.arange(DRAWS)}
    return xr.Dataset({"hypothesis": (SAMPLE_DIMS, chosen, {"names": names})}, coords)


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
    warn_if_unreliable({name: found.problems for name, found in evidences.items()})
    trees = draws_of(evidences)
    observed = {
        name: by_model_name(tree["observed_data"]) if "observed_data" in tree else {}
        for name, tree in trees.items()
    }
    shapes = {name: {v: x.shape for v, x in found.items()} for name, found in observed.items()}
    first = next(iter(trees))
    if not all(found and found == shapes[first] for found in shapes.values()):
        raise ModelError(
            "Predictions can be averaged only if every hypothesis has the same observed variables, "
            f"with the same shapes, but they have {shapes}. Name and group the data alike in each."
        )
    _require_changed_alike(trees, hypotheses)
    for name, found in observed.items():
        if not all(np.array_equal(x, observed[first][v]) for v, x in found.items()):
            raise ModelError(
                f'The data of "{name}" are in another order or scale, so its predictions are too.'
            )
    predicted = [_predicted(hypotheses[name], tree, rng) for name, tree in trees.items()]
    shared = [v for v in predicted[0] if all(v in each for each in predicted)]
    if any(each[v].shape[2:] != predicted[0][v].shape[2:] for each in predicted for v in shared):
        raise ModelError("The predictions differ in shape. Use pm.set_data alike on every model.")
    chosen = allotted(probs.to_numpy(), CHAINS, DRAWS, rng)
    model = hypotheses[first].model
    mixed = labelled(
        {v: _mixed([each[v] for each in predicted], chosen) for v in shared}, model, SAMPLE_DIMS
    )
    data = labelled({v: np.array(x) for v, x in find_observations(model).items()}, model)
    # ArviZ pairs predictions with data by name.
    names = {v: x.name for v, x in by_model_name(mixed).items() if v in data}
    groups = {
        "posterior_predictive": storable(mixed),
        "observed_data": storable(data.rename_vars(names)),
        "sample_stats": _origins(chosen, list(trees)),
    }
    return xr.DataTree.from_dict(groups)


def _predicted(
    hypothesis: Hypothesis, tree: xr.DataTree, rng: np.random.Generator
) -> dict[str, Any]:
    """One hypothesis's predictions, as arrays whose first axes are chain and draw."""
    model = hypothesis.model
    tree = hypothesis.intercepts.sampled(tree) if hypothesis.intercepts else tree
    # PyMC cannot match a renamed dimension, or labels that are tuples, with the model's own. It
    # does without their labels, and is told that the draws along them are meant to be kept.
    unmatched = [d for d, labels in model.coords.items() if "/" in d or has_tuples(labels or ())]
    lengths = {model.dim_lengths[dim] for dim in unmatched}
    groups = {
        name: node.to_dataset().drop_vars(unmatched, errors="ignore")
        for name, node in tree.children.items()
    }
    # PyMC draws from the prior whatever it cannot find by name, so a variable called "draw" gets
    # its name back, and the dimensions take names that no variable can have.
    sample_dims = {dim: f"{dim}:" for dim in SAMPLE_DIMS}
    posterior = groups["posterior"].rename(sample_dims)
    names = {x.name: v for v, x in by_model_name(posterior).items()}
    return pm.sample_posterior_predictive(
        xr.DataTree.from_dict(groups | {"posterior": posterior.rename_vars(names)}),
        model=model,
        sample_dims=list(sample_dims.values()),
        freeze_vars=[rv.name for rv in model.free_RVs if lengths.intersection(ancestors([rv]))],
        random_seed=rng,
        progressbar=False,
        return_inferencedata=False,
    )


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
