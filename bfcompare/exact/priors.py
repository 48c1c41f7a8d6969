"""The priors that the exact routes recognise, and integrals against them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, expit, gammaln, logit

from bfcompare.exact.quadrature import log_integral_1d

Array = NDArray[Any]
#: Intervals that do not overlap.
Region = Sequence[tuple[float, float]]
EVERYWHERE: Region = ((-np.inf, np.inf),)


@dataclass(frozen=True)
class Known:
    """``shift + scale * link(x)``, where x has a named distribution with PyTensor's parameters."""

    name: str
    parameters: tuple[Any, ...]
    link: str = "identity"
    shift: float = 0.0
    scale: float = 1.0

    def parameters_if(self, name: str) -> tuple[Any, ...] | None:
        """The parameters, if it is this distribution and nothing more."""
        plain = (self.name, self.link, self.shift, self.scale) == (name, "identity", 0, 1)
        return self.parameters if plain else None

    @property
    def as_beta(self) -> "Known":
        """A uniform as the stretched beta that it is; anything else unchanged."""
        if self.name != "uniform" or self.link != "identity":
            return self
        low, high = self.parameters
        shift, scale = self.shift + self.scale * low, self.scale * (high - low)
        return Known("beta", (1.0, 1.0), shift=float(shift), scale=float(scale))


def log_expectation(
    log_f: Callable[[Array], Array],
    prior: Known,
    peak: tuple[float, float],
    region: Region,
    support: tuple[float, float] = (-np.inf, np.inf),
) -> float | None:
    """The log of the mean of ``exp(log_f)`` under a prior cut to a region; None if it is unknown.

    `peak` is roughly where `log_f` peaks and how wide that is. The prior must keep to `support`.
    """
    prior = prior.as_beta
    if (
        prior.name not in _LOG_DENSITIES
        or prior.scale <= 0
        or (prior.name, prior.link) == ("beta", "sigmoid")
    ):
        return None
    # Integrate over a coordinate in which the prior is smooth and has no ends.
    bounded = prior.name == "beta" or prior.link == "sigmoid"
    ends = (prior.shift, prior.shift + prior.scale) if bounded else EVERYWHERE[0]
    if ends[0] < support[0] or ends[1] > support[1]:
        return None

    def coordinate(value: float) -> float:
        unit = (value - prior.shift) / prior.scale
        return float(logit(np.clip(unit, 0, 1)) if bounded else unit)

    def log_prior(x: Array) -> Array:
        return _LOG_DENSITIES[prior.name](x, *prior.parameters)

    def log_joint(x: Array) -> Array:
        return log_prior(x) + log_f(prior.shift + prior.scale * (expit(x) if bounded else x))

    if prior.name == "beta":
        a, b = prior.parameters
        bulk = np.log(a / b), np.sqrt(1 / a + 1 / b)
    else:
        bulk = prior.parameters[-2:]
    low, high = np.clip(
        [coordinate(peak[0] - peak[1]), coordinate(peak[0] + peak[1])], -1e300, 1e300
    )
    if bounded:
        low, high = max(low, min(high - 2, 30), -30), min(high, max(low + 2, -30), 30)
    peaks = [bulk, ((low + high) / 2, max(high - low, 1e-12) / 2)]
    pieces = [(coordinate(a), coordinate(b)) for a, b in region]
    pieces = [(a, b) for a, b in pieces if a < b]
    if not pieces:
        return None
    top = np.logaddexp.reduce([log_integral_1d(log_joint, peaks, *piece) for piece in pieces])
    if region is EVERYWHERE:
        return float(top)
    return float(
        top - np.logaddexp.reduce([log_integral_1d(log_prior, [bulk], *p) for p in pieces])
    )


def log_student(x: Array, df: float, centre: float = 0.0, scale: float = 1.0) -> Array:
    constant = -betaln(0.5, df / 2) - 0.5 * np.log(df) - np.log(scale)
    return constant - (df + 1) / 2 * np.log1p(np.square((x - centre) / scale) / df)


def log_inverse_gamma_of_log(x: Array, shape: float, scale: float) -> Array:
    """The density of the log of an inverse gamma variable."""
    return shape * (np.log(scale) - x) - scale * np.exp(-x) - gammaln(shape)


def _log_beta_of_logit(x: Array, a: float, b: float) -> Array:
    return -a * np.logaddexp(0, -x) - b * np.logaddexp(0, x) - betaln(a, b)


_LOG_DENSITIES: dict[str, Callable[..., Array]] = {
    "beta": _log_beta_of_logit,
    "cauchy": lambda x, centre, scale: log_student(x, 1, centre, scale),
    "logistic": lambda x, centre, scale: (
        _log_beta_of_logit((x - centre) / scale, 1, 1) - np.log(scale)
    ),
    "normal": lambda x, centre, sd: (
        -0.5 * (np.square((x - centre) / sd) + np.log(2 * np.pi * sd**2))
    ),
    "t": log_student,
}
