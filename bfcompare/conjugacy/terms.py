"""Sort a model's random variables into priors, and the terms of its likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.discrete import DiscreteUniformRV
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.tensor.random import basic

from bfcompare.conjugacy import counts, gaussians, rates
from bfcompare.conjugacy.graphs import Reader, Var
from bfcompare.conjugacy.polynomials import Array, Polynomial
from bfcompare.conjugacy.variables import Family, NotConjugate, Unknowns
from bfcompare.model.compat import printed_name
from bfcompare.model.distributions import is_plain, kind

#: Distributions that are defined as a linear function of normal draws.
_BUILT_FROM_NORMALS = (RandomWalkRV, ZeroSumNormalRV)
_NORMAL = (basic.NormalRV, basic.MvNormalRV, basic.HalfNormalRV, TruncatedNormalRV)
#: The priors that a conjugate model's continuous variables can have.
PRIORS = {
    *(basic.BetaRV, basic.UniformRV, basic.DirichletRV),
    *(basic.GammaRV, basic.ExponentialRV, basic.InvGammaRV),
    *(*_NORMAL, *_BUILT_FROM_NORMALS, TruncatedRV),
}
#: The priors whose values can be listed, and so summed over.
FINITE = {basic.BernoulliRV, basic.BinomialRV, basic.CategoricalRV, DiscreteUniformRV}


@dataclass
class Terms:
    unknowns: Unknowns = field(default_factory=Unknowns)
    counted: list[counts.Counted] = field(default_factory=list)
    rated: list[rates.Rated] = field(default_factory=list)
    squared: list[gaussians.Squared] = field(default_factory=list)
    #: The log density of whatever is free of the unknowns.
    constant: float = 0.0
    #: The priors that are cut to an interval.
    cuts: list[tuple[Polynomial, float, float]] = field(default_factory=list)


class TermReader:
    """Reads variables, each after its parents. `given` has the data and any discrete values."""

    def __init__(self, given: Mapping[Var, Array]) -> None:
        self.terms, self._name = Terms(), ""
        self.read = Reader(self.terms.unknowns, self._part, dict(given))

    def add_prior(self, rv: Var) -> None:
        self._name = rv.name
        self.read.known[rv] = self._unknown(self.read, rv, is_named=True)

    def add_likelihood(self, rv: Var) -> None:
        name, value, terms = rv.name, self.read(rv), self.terms
        if not is_plain(rv.owner.op):
            raise unsupported(name, rv, "likelihood")
        # A scale that breaks conjugacy is quicker to see than a mean, so it is read first.
        parameters = [self.read(x) for x in reversed(rv.owner.op.dist_params(rv.owner))][::-1]
        if not np.isfinite(value).all() or _shape(self.read, rv, parameters) != value.shape:
            raise NotConjugate(f'"{name}" does not have one finite value for each of its entries')
        if found := counts.counted(name, kind(rv), value, parameters, terms.unknowns):
            terms.counted.append(found)
        elif rated := rates.rated(name, kind(rv), value, parameters, terms.unknowns):
            terms.rated.append(rated)
        elif squared := gaussians.squared(name, kind(rv), value, parameters, terms.unknowns):
            terms.squared.append(squared)
        elif varying := [x for x in parameters if isinstance(x, Polynomial)]:
            raise NotConjugate(
                f"{unsupported(name, rv, 'likelihood')} in "
                + terms.unknowns.named(varying[0].unknowns)
            )
        else:
            terms.constant += _log_density(rv, value, parameters)

    def support(self, rv: Var) -> tuple[range, tuple[int, ...]]:
        """The values that an entry of a discrete variable can take, and its shape."""
        parameters = list(map(self.read, rv.owner.op.dist_params(rv.owner)))
        match kind(rv), parameters:
            case basic.BernoulliRV, _:
                values = range(2)
            case basic.CategoricalRV, (p,):
                values = range(p.shape[-1])
            case basic.BinomialRV, (np.ndarray() as trials, _):
                values = range(int(trials.max()) + 1)
            case _, (np.ndarray() as low, np.ndarray() as high) if kind(rv) is DiscreteUniformRV:
                values = range(int(low.min()), int(high.max()) + 1)
            case _:
                raise unsupported(rv.name, rv, "prior")
        return values, _shape(self.read, rv, parameters)

    def _part(self, read: Reader, rv: Var) -> Any:
        return self._unknown(read, rv, is_named=False)

    def _unknown(self, read: Reader, rv: Var, *, is_named: bool) -> Any:
        if kind(rv) in _BUILT_FROM_NORMALS:
            return read.inside(rv)
        base, bounds = rv, []
        if kind(rv) is TruncatedRV:
            base = rv.owner.op.base_rv_op.make_node(*rv.owner.inputs[:-2]).outputs[-1]
            bounds = list(map(read, rv.owner.inputs[-2:]))
        if kind(base) not in PRIORS - {TruncatedRV, *_BUILT_FROM_NORMALS}:
            raise unsupported(self._name, base, "prior")
        parameters = list(map(read, base.owner.op.dist_params(base.owner)))
        shape, unknowns = _shape(read, base, parameters), self.terms.unknowns
        is_normal = kind(base) in (basic.NormalRV, basic.MvNormalRV)
        for varying in (
            x
            for x in [*bounds, *parameters * bool(bounds or not is_normal)]
            if isinstance(x, Polynomial)
        ):
            raise NotConjugate(
                f'the prior of "{self._name}" depends on {unknowns.named(varying.unknowns)}'
            )

        family, prior, own_bounds = _as_conjugate(kind(base), parameters)
        if not all((x > 0).all() and np.isfinite(x).all() for x in map(np.asarray, prior)):
            raise unsupported(self._name, base, "prior")
        value = unknowns.add(self._name, family, shape, prior, is_named=is_named)
        if family == "Normal":
            law = basic.MvNormalRV if kind(base) is basic.MvNormalRV else basic.NormalRV
            self.terms.squared.append(
                gaussians.prior(self._name, law, value, parameters[:2], unknowns)
            )
        for low, high in filter(None, (bounds, own_bounds)):
            if value.size > 1 or not is_named:
                raise NotConjugate(
                    f'the prior of "{self._name}" cuts more than one value to an interval'
                )
            self.terms.cuts.append((value, np.asarray(low).item(), np.asarray(high).item()))
        return value


def _as_conjugate(
    law: type, parameters: Sequence[Any]
) -> tuple[Family, Sequence[Any], Sequence[Any]]:
    """A prior's family, its parameters in that family, and any interval that it is cut to."""
    match law:
        case basic.BetaRV:
            return "Beta", parameters, ()
        case basic.UniformRV:
            low, high = parameters
            is_probability = (low >= 0).all() and (high <= 1).all()
            return (
                "Beta",
                (float(is_probability),) * 2,
                () if (high - low == 1).all() else parameters,
            )
        case basic.DirichletRV:
            return "Dirichlet", parameters, ()
        case basic.GammaRV | basic.ExponentialRV:
            return "Gamma", (parameters[0] if law is basic.GammaRV else 1, 1 / parameters[-1]), ()
        case basic.InvGammaRV:
            return "InverseGamma", parameters, ()
        case basic.HalfNormalRV:
            return "Normal", (), (parameters[0], np.inf)
    return "Normal", (), parameters[2:]


def _shape(read: Reader, rv: Var, parameters: Sequence[Any]) -> tuple[int, ...]:
    op = rv.owner.op
    stacks = [x.shape[: len(x.shape) - n] for x, n in zip(parameters, op.ndims_params, strict=True)]
    size = read(op.size_param(rv.owner))
    rows = np.broadcast_shapes(*stacks, () if size is None else tuple(np.asarray(size).tolist()))
    return (*rows, *parameters[-1].shape[-1:] * op.ndim_supp)


def _log_density(rv: Var, value: Array, parameters: Sequence[Array]) -> float:
    if kind(rv) is DiscreteUniformRV:
        low, high = parameters
        return float(
            np.where((low <= value) & (value <= high), -np.log(high - low + 1.0), -np.inf).sum()
        )
    op = rv.owner.op
    fixed = op.make_node(pt.random.rng(), value.shape[: value.ndim - op.ndim_supp], *parameters)
    log_density = pm.logp(fixed.outputs[-1], value)
    return float(log_density.sum().eval(mode=pytensor.Mode("py", None)))


def unsupported(name: str, rv: Var, role: str) -> NotConjugate:
    return NotConjugate(
        f'the {printed_name(rv.owner.op) or "custom"} {role} of "{name}" is not conjugate'
    )
