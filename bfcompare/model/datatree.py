"""Posterior draws as the DataTree that ArviZ and PyMC expect."""

from collections.abc import Callable, Mapping

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from bfcompare.compiler import Expr, Program, cast, constant, substitution
from bfcompare.model.factors import Array, Draws, FactorGraph
from bfcompare.model.labelling import SAMPLE_DIMS, labelled
from bfcompare.model.translation import Translation

CHAINS, DRAWS = 4, 1000
#: A model keeps fewer draws if they would be more numbers than this (200 MB), down to this many.
_MOST_NUMBERS, _FEWEST_DRAWS = 25_000_000, 100
#: A variable that was not sampled is left out if it has more entries than this (400 MB of draws).
MAX_DERIVED_SIZE = 12_500


def draws_for(graph: FactorGraph) -> int:
    """How many draws each chain has."""
    return int(np.clip(_MOST_NUMBERS // (CHAINS * max(graph.size, 1)), _FEWEST_DRAWS, DRAWS))


def datatree(
    graph: FactorGraph,
    translation: Translation,
    sampled: Draws,
    rng: np.random.Generator,
    statistics: Mapping[str, Array] | None = None,
    stages: Mapping[str, Array] | None = None,
) -> xr.DataTree:
    """The draws are chain by chain. Any parameter that they lack is drawn from its prior."""
    model, put = translation.model, _drawing_the_rest(graph, sampled)
    known = [p for p in graph.parameters if p.coordinates in sampled.blocks]
    traced = {x.name: translation.trace(x) for x in (*model.free_RVs, *model.deterministics)}
    shapes = {name: _spanned(name, x.shape, model) for name, x in traced.items()}
    derived = [name for name in traced if name not in {p.name for p in known}]
    omitted = [
        name
        for name in derived
        if np.prod(shapes[name]) * sampled.count > MAX_DERIVED_SIZE * CHAINS * DRAWS
    ]
    variables = {name: put(x) for name, x in traced.items() if name not in omitted}
    # PyMC cannot predict from a posterior with nothing in it.
    variables = variables or {"no_free_variables": constant(0.0)}
    program = Program(list(variables.values()), [p.coordinates for p in known])
    values = program(sampled.table(known).T, rng)
    draws = {
        name: np.broadcast_to(x, (len(x), *shapes.get(name, x.shape[1:]))).copy()
        for name, x in zip(variables, values, strict=True)
    }
    posterior = labelled({name: _in_chains(x) for name, x in draws.items()}, model, SAMPLE_DIMS)
    sample_stats = xr.Dataset(
        {name: (SAMPLE_DIMS, _in_chains(x)) for name, x in (statistics or {}).items()},
        {dim: posterior[dim] for dim in SAMPLE_DIMS},
        posterior.attrs,
    )
    groups = {"posterior": posterior, "sample_stats": sample_stats}
    if omitted:
        posterior.attrs["omitted_for_size"] = ", ".join(omitted)
    for group, arrays in (("observed_data", find_observations), ("constant_data", find_constants)):
        if found := arrays(model):
            groups[group] = labelled({name: np.array(x) for name, x in found.items()}, model)
    if stages:
        groups["tempering"] = xr.Dataset({name: ("stage", x) for name, x in stages.items()})
    return xr.DataTree.from_dict(groups)


def _drawing_the_rest(graph: FactorGraph, sampled: Draws) -> Callable[[Expr], Expr]:
    """Puts draws in place of the other coordinates, so that a large one is never held whole."""
    rest = {p.coordinates: p.draw for p in graph.parameters if p.coordinates not in sampled.blocks}
    drawn: dict[Expr, Expr] = {}
    for coordinates, draw in rest.items():
        assert draw
        drawn[coordinates] = cast(substitution(drawn)(draw), float)
    return substitution(drawn)


def _in_chains(draws: Array) -> Array:
    return draws.reshape(CHAINS, len(draws) // CHAINS, *draws.shape[1:])


def _spanned(name: str, shape: tuple[int, ...], model: pm.Model) -> tuple[int, ...]:
    """A Deterministic may have one entry along a labelled dimension, and count on broadcasting."""
    labels = [model.coords.get(dim) for dim in model.named_vars_to_dims.get(name, ())]
    if len(labels) != len(shape):
        return shape
    pairs = zip(shape, labels, strict=True)
    return tuple(len(values) if size == 1 and values else size for size, values in pairs)
