"""A model's variables as text, with the values that its parameters have now."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.printing import str_for_dist, str_for_potential_or_deterministic
from pytensor.graph.traversal import ancestors

from bfcompare.target.batch.tracing import Tracer, Var
from bfcompare.target.distributions import is_plain

#: PyMC prints these in PyTensor's terms, where a scale stands in place of the user's rate.
_RATE_LAST = {"GammaRV", "ExponentialRV"}
_NAMES = {
    "NormalRV": ("mu", "sigma"),
    "GammaRV": ("alpha", "beta"),
    "ExponentialRV": ("lam",),
    "BetaRV": ("alpha", "beta"),
    "StudentTRV": ("nu", "mu", "sigma"),
}


def describe(variable: Var, model: pm.Model) -> str:
    if variable not in model.basic_RVs:
        return str_for_potential_or_deterministic(variable, dist_name="Potential").split(" ~ ", 1)[-1]
    op = variable.owner.op
    if not is_plain(op):
        return str_for_dist(variable).split(" ~ ", 1)[-1]
    family = type(op).__name__
    parameters = list(op.dist_params(variable.owner))
    if family in _RATE_LAST:
        parameters[-1] = 1 / parameters[-1]
    texts = [_parameter(parameter, model) for parameter in parameters]
    if family in _NAMES:
        texts = [f"{name}={text}" for name, text in zip(_NAMES[family], texts, strict=True)]
    return f"{op._print_name[0]}({', '.join(texts[family == 'HalfNormalRV' :])})"


def _parameter(parameter: Var, model: pm.Model) -> str:
    named = [*model.basic_RVs, *model.deterministics]
    parents = [v for v in ancestors([parameter], blockers=named) if v in named]
    if not parents:
        with np.errstate(all="ignore"):
            return _numbers(Tracer()(parameter).value)
    while parameter.owner and parameter not in named and type(parameter.owner.op).__name__ == "DimShuffle":
        parameter = parameter.owner.inputs[0]
    return parameter.name if parameter in named else f"f({', '.join(sorted(v.name for v in parents))})"


def _numbers(values: np.ndarray[Any, Any]) -> str:
    flat = values.ravel()
    if flat.size and (flat == flat[0]).all():
        return f"{flat[0]:.6g}"
    return f"[{', '.join(f'{value:.6g}' for value in flat[:8])}{', ...' * (flat.size > 8)}]"
