"""Give each free variable coordinates in which its prior is easy to sample.

Continuous coordinates range over the whole real line, through PyMC's own transforms. A variable
whose scale is another parameter is non-centred, which removes the funnel from its prior.
"""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import discrete, transforms
from pymc.distributions.distribution import DiracDeltaRV, PartialObservedRV, support_point
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.logprob.transforms import CircularTransform, IntervalTransform
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random import basic
from pytensor.tensor.random.type import RandomType

from bfcompare import compiler
from bfcompare.compiler import (
    Expr,
    Template,
    Untraceable,
    Var,
    broadcast,
    call,
    cast,
    constant,
    placeholder,
    total,
    widest,
)
from bfcompare.model.compat import default_transform
from bfcompare.model.distributions import (
    components,
    has_atoms,
    is_a_factor,
    is_discrete,
    is_normalised,
    is_plain,
    kind,
    random_sources,
)
from bfcompare.model.factors import Parameter
from bfcompare.model.lkj import BatchedLKJCholeskyCovRV, DeviationsAndDirections
from bfcompare.model.sticks import StickBreaking
from bfcompare.model.translation import Translation

_HEAVY_TAILED = {basic.CauchyRV, basic.StudentTRV}
#: Distributions whose last two parameters are a location and a scale.
_LOCATION_SCALE = {
    basic.NormalRV,
    basic.LaplaceRV,
    basic.LogisticRV,
    basic.GumbelRV,
    *_HEAVY_TAILED,
}
#: A Dirichlet with more entries than this is worth the time that its own transform takes to build.
_LARGE_DIRICHLET = 64
_FIXED_TRANSFORMS = (transforms.log, transforms.logodds, transforms.simplex)


def read_parameters(
    rv: Var, model: pm.Model, translation: Translation, *, as_written: bool
) -> list[Parameter]:
    """Read a free variable whose parents are bound in `translation`, and bind it in turn.

    Unless `as_written`, it is non-centred, or sampled through simpler variables, where it can be.
    """
    transform, missing = model.rvs_to_transforms[rv], _is_missing_data(rv, model)
    parts, value = ([rv], rv) if as_written or missing else _unpacked(rv, transform, model)
    parameters = []
    for part in parts:
        ops = components(part, model, parts)
        parameter = _read(part, transform if part is rv else None, translation, as_written, missing)
        translation.bind(part, parameter.value)
        parameters.append(
            replace(
                parameter,
                name=rv.name,
                # A missing value has the likelihood's own density, whose constant is trusted.
                normalised=missing or (parameter.normalised and all(map(is_normalised, ops))),
                missing=missing,
                has_atoms=has_atoms(part, ops),
                distribution=translation.distribution(part, parameter.value),
            )
        )
    translation.bind(rv, translation.trace(value))
    return parameters


def _is_missing_data(rv: Var, model: pm.Model) -> bool:
    """PyMC splits data with gaps into "y_observed" and a free variable, "y_unobserved"."""
    stem, _, suffix = rv.name.rpartition("_")
    return suffix == "unobserved" and model.named_vars.get(f"{stem}_observed") in model.observed_RVs


def _unpacked(rv: Var, transform: Any, model: pm.Model) -> tuple[list[Var], Var]:
    """The simple random variables behind `rv`, and `rv` as a function of them.

    This non-centres a random walk, and copes with atoms, which have no density.
    """
    op, others = rv.owner.op, [other for other in model.basic_RVs if other is not rv]
    scaled = kind(rv) in (RandomWalkRV, ZeroSumNormalRV) and any(
        parent in others for parent in ancestors([rv])
    )
    defined_by_draws = getattr(op, "inline_logprob", False) or kind(rv) is DiracDeltaRV
    default = default_transform(rv)
    if (scaled or defined_by_draws) and (transform is None or same_transform(transform, default)):
        value = op.fgraph.bind(rv.owner.inputs)[rv.index]
        parts = random_sources(value, others)
        looped = any(
            isinstance(x.type, RandomType) for x in ancestors([value], blockers=others + parts)
        )
        if not looped and all(is_normalised(part.owner.op) for part in parts):
            return parts, value
    return [rv], rv


def _read(
    rv: Var, transform: Any, translation: Translation, as_written: bool, missing: bool
) -> Parameter:
    if kind(rv) in _LOCATION_SCALE and transform is None and not as_written:
        *others, location, scale = translation.parameters(rv)
        if scale.positive and not scale.constant:
            return _non_centred(rv, others, location, scale, translation)
        heavy = kind(rv) in _HEAVY_TAILED and rv.ndim == 0
        if heavy and scale.positive and is_a_factor(rv, translation.model):
            return _non_centred(rv, others, location, scale, translation, logarithmic=True)
    draw = _draw(rv, translation, missing)
    shape = draw.shape if draw else translation.shape(rv)
    if is_discrete(rv):
        return _discrete(rv, shape, draw, translation)
    parameter = _transformed(rv, transform, shape, draw, translation)
    if kind(rv) in _LOCATION_SCALE and transform is None:
        *_, location, scale = translation.parameters(rv)
        standard = call("true_divide", call("subtract", parameter.value, location), scale)
        return replace(parameter, standard=standard)
    return parameter


def _draw(rv: Var, translation: Translation, missing: bool) -> Expr | None:
    """Draws from the prior, if they are quick to make or, for missing data, can be made at all."""
    if kind(rv) is PartialObservedRV:
        shape = translation.shape(rv)
        if not translation.separate_rows(rv, constant(np.zeros(shape, rv.dtype))):
            return None  # its density is all in the likelihood
    try:
        return translation.trace.batched(rv)
    except Untraceable:
        return translation.trace.drawn_slowly(rv, translation.shape(rv)) if missing else None


def _coordinates(example: Expr) -> Expr:
    """A draw makes the probe a point that the user's own functions can be expected to handle."""
    return placeholder(np.nan_to_num(example.value, posinf=0, neginf=0))


def _non_centred(
    rv: Var,
    others: list[Expr],
    location: Expr,
    scale: Expr,
    translation: Translation,
    *,
    logarithmic: bool = False,
) -> Parameter:
    """If `logarithmic`, so are the tails, which makes the ridge of a product straight."""
    size = translation.trace(rv.owner.op.size_param(rv.owner))
    standard = [
        *others,
        *(broadcast(constant(x), p.shape) for x, p in ((0.0, location), (1.0, scale))),
    ]
    draw = compiler.draw(rv.owner.op, size, standard)
    draw = call("arcsinh", draw) if logarithmic else draw
    coordinates = _coordinates(draw)
    z = call("sinh", coordinates) if logarithmic else coordinates
    log_prior = total(translation.plain_terms(rv, z, standard))
    if logarithmic:
        log_prior = call("add", log_prior, call("log", call("cosh", coordinates)))
    value = call("add", location, call("multiply", scale, z))
    return Parameter("", coordinates, value, log_prior, draw, standard=None if logarithmic else z)


def _discrete(
    rv: Var, shape: tuple[int, ...], draw: Expr | None, translation: Translation
) -> Parameter:
    typical = broadcast(constant(translation.trace(support_point(rv)).value), shape)
    coordinates = _coordinates(typical)
    proposed = cast(coordinates, widest(rv.dtype))
    log_prior = translation.log_density(rv, proposed)
    # An impossible value has no weight, but it must not reach an index or a user's function.
    value = call("where", call("greater", log_prior, -np.inf), proposed, typical)
    support = _support(rv, translation)
    return Parameter(
        "", coordinates, value, log_prior, draw, lambda x: x, discrete=True, support=support
    )


def _support(rv: Var, translation: Translation) -> range:
    match kind(rv), translation.parameters(rv) if is_plain(rv.owner.op) else ():
        case basic.BernoulliRV, _:
            return range(2)
        case basic.CategoricalRV, (p,):
            return range(p.shape[-1])
        case discrete.DiscreteUniformRV, (low, high) if low.constant and high.constant:
            return range(int(low.value.min()), int(high.value.max()) + 1)
        case basic.BinomialRV, (trials, _) if trials.constant:
            return range(int(trials.value.max()) + 1)
    return range(0)


def _transformed(
    rv: Var, transform: Any, shape: tuple[int, ...], draw: Expr | None, translation: Translation
) -> Parameter:
    default = default_transform(rv)
    covers_support = transform is None or same_transform(transform, default)
    transform = transform or default
    if isinstance(transform, CircularTransform):  # it would repeat the density for ever
        transform = transforms.Interval(-np.pi, np.pi)
    if kind(rv) is BatchedLKJCholeskyCovRV and covers_support:
        transform = DeviationsAndDirections(math.isqrt(2 * shape[0]))
    if kind(rv) is basic.DirichletRV and covers_support and math.prod(shape) > _LARGE_DIRICHLET:
        transform = StickBreaking()

    def through(method: str, x: Expr) -> Expr:
        if transform is None:
            return constant(0.0) if method == "log_jac_det" else x
        if any(transform is fixed for fixed in _FIXED_TRANSFORMS):
            return _fixed_transform(transform, method, len(x.shape))([x])[0]
        if method == "backward" and (ends := _fixed_ends(transform, rv, translation)):
            low, high = ends  # in this form the distance to either end is known without rounding
            return call("add", call("multiply", call("sigmoid", x), high - low), low)
        stand_in = pt.tensor(dtype="float64", shape=x.shape)
        translation.trace.bind(stand_in, x)
        return translation.trace(getattr(transform, method)(stand_in, *rv.owner.inputs))

    start = through("forward", draw or placeholder(np.full(shape, np.nan)))
    coordinates = _coordinates(start)
    value = through("backward", coordinates)
    jacobian = total(through("log_jac_det", coordinates))
    return Parameter(
        name="",
        coordinates=coordinates,
        value=value,
        log_prior=call("add", translation.log_density(rv, value), jacobian),
        draw=start if draw else None,
        locate=lambda x: through("forward", x),
        normalised=covers_support,
    )


def _fixed_ends(transform: Any, rv: Var, translation: Translation) -> list[Any]:
    """The two ends of an interval transform, if both are finite constants."""
    if type(transform) not in (IntervalTransform, transforms.Interval):
        return []
    ends = transform.get_a_and_b(rv.owner.inputs)[:2]
    traced = [translation.trace(pt.as_tensor(end)) for end in ends]
    return [x.value.astype(float) for x in traced] * all(x.constant and x.finite for x in traced)


def same_transform(transform: Any, default: Any) -> bool:
    if isinstance(transform, IntervalTransform) and isinstance(default, IntervalTransform):
        return bool(transform.args_fn.__code__ is default.args_fn.__code__)
    return type(transform) is type(default)


@cache
def _fixed_transform(transform: Any, method: str, ndim: int) -> Template:
    x = pt.tensor(dtype="float64", shape=(None,) * ndim)
    return Template([x], [getattr(transform, method)(x)])
