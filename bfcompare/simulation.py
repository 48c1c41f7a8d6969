"""Draw parameters and data from a hypothesis's prior."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.graph.replace import graph_replace

from bfcompare.errors import ModelError
from bfcompare.hypothesis import Hypothesis
from bfcompare.integration import DEFAULT_TARGET, Problem, prepare, prior_mass
from bfcompare.target.datatree import CHAINS, DRAWS, datatree, legal
from bfcompare.target.integrand import prior_integrand


def prior_draws(hypothesis: Hypothesis, rng: np.random.Generator) -> xr.DataTree:
    """Draws from the prior as renormalised, in the ``posterior`` group."""
    problem = prepare(hypothesis)
    sampled = Problem(hypothesis, problem.whole, problem.prior or prior_integrand(problem.joint))
    mass = prior_mass(sampled, DEFAULT_TARGET, rng, lambda *_: None)
    points = mass.draws.points if mass.draws else np.empty((0, CHAINS * DRAWS))
    with np.errstate(all="ignore"):
        idata = datatree(problem.joint, mass.integrand.complete(points, rng), {}, {}, rng)
    return hypothesis.intercepts.reported(idata) if hypothesis.intercepts else idata


def prior_data(hypothesis: Hypothesis, count: int, rng: np.random.Generator) -> list[NDArray[Any]]:
    """For each observed variable, `count` data sets from the prior predictive distribution.

    PyMC draws the data, and the parameters too unless the prior has been cut or renormalised.
    """
    model, problem = hypothesis.model, prepare(hypothesis)
    if set(problem.joint.likelihood) != {rv.name for rv in model.observed_RVs}:
        raise ModelError("Data cannot be drawn from a Potential. Give truth a function that simulates them.")
    given = model.free_RVs if problem.prior else []
    stand_ins = [rv.type() for rv in given]
    outputs = graph_replace(model.observed_RVs, dict(zip(given, stand_ins, strict=True)), strict=False)
    draw = pm.compile(stand_ins, outputs, random_seed=rng, mode="FAST_COMPILE", on_unused_input="ignore", allow_input_downcast=True)
    studies = []
    for start in range(0, count, CHAINS * DRAWS):
        prior = prior_draws(hypothesis, rng)["posterior"] if given else None
        values = [prior[legal(rv.name)].values.reshape(CHAINS * DRAWS, *prior[legal(rv.name)].shape[2:]) for rv in given if prior]
        order = rng.permutation(CHAINS * DRAWS)[: count - start]
        studies += [draw(*(value[index] for value in values)) for index in order]
    return [np.array(variable) for variable in zip(*studies, strict=True)]
