"""Open a funnel, by scaling coordinates according to the values of a few others, the hubs.

In a hierarchical model the spread of the group effects depends on a log scale, and no Gaussian fits
that shape. Multiplying each effect by ``exp(rate * hub)`` removes the dependence. It is a learnt
choice between the centred and non-centred forms, or anything between them. The hubs themselves are
left alone, so the map is easy to invert and its Jacobian is triangular.
"""

from dataclasses import dataclass

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.proposal.warps.fitting import LEAST_INFORMATION, gaussian_entropy, minimised
from bfcompare.smc.sample import Array, Sample, mean_and_spread

#: Bounds a log scale, so that a far draw cannot overflow.
_LARGEST_LOG_SCALE = 30


@dataclass(frozen=True)
class Stretch:
    """Scales each coordinate by ``exp(rates @ (x[hubs] - centre))``. A hub's rates are zero."""

    hubs: Array
    centre: Array
    rates: Array
    #: The point that each coordinate is scaled about, where its funnel closes.
    origins: Array
    #: A funnel stops narrowing where the data no longer matter, so the log scales have a floor.
    floors: Array

    def forward(self, x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        log_scale = self._log_scale(x)
        return self.origins + (x - self.origins) * np.exp(log_scale), log_scale.sum(axis=0)

    def backward(self, y: Array) -> tuple[Array, Array]:
        log_scale = self._log_scale(y)
        return self.origins + (y - self.origins) / np.exp(log_scale), log_scale.sum(axis=0)

    def _log_scale(self, x: Array) -> Array:
        return (self.rates @ (x[self.hubs] - self.centre)).clip(self.floors, _LARGEST_LOG_SCALE)


def fit_stretch(sample: Sample) -> Stretch | None:
    """The stretch that makes the sample most Gaussian. None if none helps."""
    x, weights = sample.points, sample.weights
    mean, spread = mean_and_spread(x, weights)
    standard = (x - mean) / spread
    scores, information = _score_tests(standard, weights)
    hubs = _hubs(scores, sample.ess)
    free = scores[:, hubs] > tuning.RATE_STATISTIC / sample.ess
    free[hubs] = False
    options = []
    if free.any():
        # The optimiser works in units of each rate's information, which makes its problem round.
        basis = np.zeros((*free.shape, free.sum()))
        basis[free] = np.diag(information[:, hubs][free] ** -0.5)
        # A non-centred effect closes on zero, and the mean of a few groups on a point in its bulk.
        is_off_zero = (np.abs(mean) > spread)[free.any(axis=1)].any()
        options += [(hubs, basis, origins) for origins in [0 * mean, mean][: 1 + is_off_zero]]
    if (hub := _shared_hub(standard, weights, sample.ess)) is not None:
        others = np.arange(len(x)) != hub
        options.append(([hub], others[:, None, None] / np.sqrt(2 * others.sum()), mean))
    fits = filter(None, (_fitted(sample, mean, spread, *option) for option in options))
    return min(fits, key=lambda fit: fit[0], default=(0, None))[1]


def _fitted(
    sample: Sample, mean: Array, spread: Array, hubs: list[int], basis: Array, origins: Array
) -> tuple[float, Stretch] | None:
    """The best stretch whose rates are ``basis @ parameters``, after its loss."""
    x, weights = sample.points, sample.weights
    levels, offsets = ((x - mean) / spread)[hubs], (x - origins) / spread

    def objective(parameters: Array) -> tuple[float, Array]:
        # The hubs have mean zero, so the mean log Jacobian is zero too, and is left out.
        y = offsets * np.exp(
            (basis @ parameters @ levels).clip(-_LARGEST_LOG_SCALE, _LARGEST_LOG_SCALE)
        )
        entropy, gradient = gaussian_entropy(y, weights)
        return entropy, np.tensordot((gradient * y * weights) @ levels.T, basis)

    if (best := minimised(objective, basis.shape[-1], sample.ess)) is None:
        return None
    rates = basis @ best
    stretch = Stretch(
        np.array(hubs),
        mean[hubs],
        rates / spread[hubs].T,
        origins,
        (rates @ levels).min(axis=1, keepdims=True),
    )
    return objective(best)[0] + len(best) / sample.ess, stretch


def _shared_hub(standard: Array, weights: Array, ess: float) -> int | None:
    """A coordinate that scales all the others alike. Correlation hides it from each test."""
    if len(standard) < tuning.FEWEST_SHARING_DIMENSIONS:
        return None
    by_log_scale = gaussian_entropy(standard, weights)[1] * standard - 1
    terms = (by_log_scale.sum(axis=0) - by_log_scale) * standard
    scores = np.square(terms @ weights) / (np.square(terms) @ weights + LEAST_INFORMATION)
    return (
        int(scores.argmax())
        if scores.max() > max(tuning.HUB_STATISTIC / ess, tuning.LEAST_SHARED_SCORE)
        else None
    )


def _score_tests(standard: Array, weights: Array) -> tuple[Array, Array]:
    """Test whether each row's scale depends on each column's coordinate.

    Returns the score statistics and the information, both for one point.
    """
    _, gradient = gaussian_entropy(standard, weights)
    by_log_scale = gradient * standard - 1
    information = (np.square(by_log_scale) * weights) @ np.square(standard).T + LEAST_INFORMATION
    scores = np.square((by_log_scale * weights) @ standard.T) / information
    np.fill_diagonal(scores, 0)
    return scores, information


def _hubs(scores: Array, ess: float) -> list[int]:
    """Choose greedily the coordinates that explain the most of the others' scales."""
    least = max(tuning.HUB_STATISTIC / ess, tuning.LEAST_HUB_SCORE)
    remaining = np.where(scores > least, scores, 0)
    hubs: list[int] = []
    while remaining.any():
        hub = int(remaining.sum(axis=0).argmax())
        hubs.append(hub)
        scaled = remaining[:, hub] > tuning.SCALED_SCORE_SHARE * remaining[:, hub].max()
        remaining[:, scaled] = remaining[hub] = remaining[:, hub] = 0
    return hubs
