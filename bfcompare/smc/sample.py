"""Weighted samples, and the arithmetic of weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
#: Works like ``map``, perhaps on several threads.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


@dataclass(frozen=True)
class Sample:
    """Weighted points. Dependent points lie together, so the two halves can check each other."""

    points: Array
    #: They sum to one.
    weights: Array
    #: About how many independent points it is worth.
    ess: float

    def moved_to(self, points: Array) -> "Sample":
        return Sample(points, self.weights, self.ess)

    def pieces(self) -> list[slice]:
        """Runs of points, each small enough to stay in cache."""
        step = max(50_000 // len(self.points), 256)
        return [slice(start, start + step) for start in range(0, len(self.weights), step)]

    def condensed(self, rng: np.random.Generator) -> "Sample":
        """Without the points that add little to its effective size."""
        return self.thinned(int(max(4 * self.ess, 2048)), rng)

    def thinned(self, count: int, rng: np.random.Generator) -> "Sample":
        """At most `count` points that stand for these."""
        if len(self.weights) <= count:
            return self
        kept, copies = np.unique(resample(self.weights, count, rng), return_counts=True)
        return Sample(self.points[:, kept], copies / count, 1 / (1 / self.ess + 0.5 / count))


def evenly_weighted(points: Array, ess: float) -> Sample:
    return Sample(points, np.full(points.shape[1], 1 / points.shape[1]), ess)


def pooled(a: Sample, b: Sample) -> Sample:
    """Two samples as one, each counting for its effective size."""
    share = b.ess / (a.ess + b.ess)
    i, j = len(a.weights) // 2, len(b.weights) // 2

    def interleaved(x: Array, y: Array) -> Array:
        return np.concatenate([x[..., :i], y[..., :j], y[..., j:], x[..., i:]], axis=-1)

    weights = interleaved((1 - share) * a.weights, share * b.weights)
    return Sample(interleaved(a.points, b.points), weights, a.ess + b.ess)


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def log_mean_exp(log_weights: Array) -> float:
    top = log_weights.max()
    return float(top if top == -np.inf else top + np.log(np.exp(log_weights - top).mean()))


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling. The indices come in order, so copies lie together."""
    cumulative = np.cumsum(weights)
    targets = (rng.random() + np.arange(count)) * (cumulative[-1] / count)
    return np.minimum(cumulative.searchsorted(targets, side="right"), len(weights) - 1)


def allotted(shares: Array, chains: int, draws: int, rng: np.random.Generator) -> Array:
    """Which part of a mixture each draw of each chain comes from, in proportion to the shares."""
    return np.array([rng.permutation(resample(shares, draws, rng)) for _ in range(chains)])


def moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """Mean and covariance, for weights that need not sum to one."""
    weights = weights / weights.sum()
    mean = points @ weights
    scaled = points - mean[:, None]
    scaled *= np.sqrt(weights)
    return mean, scaled @ scaled.T


def mean_and_spread(points: Array, weights: Array) -> tuple[Array, Array]:
    """Of each coordinate, as columns."""
    mean = (points @ weights)[:, None]
    squares = points - mean
    spread = np.sqrt(np.square(squares, out=squares) @ weights)[:, None]
    return mean, np.maximum(spread, 1e-14 * np.abs(mean) + 1e-150)  # identical points have none
