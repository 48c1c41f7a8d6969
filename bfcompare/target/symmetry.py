"""Integrate over one labelling of a mixture's components instead of all K! of them.

A sampler that finds 23 of 24 mirror-image modes is wrong by 4% and cannot tell. Where relabelling
leaves the density unchanged, the integral is K! times that over the region where one parameter is
in order.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bfcompare.target.integrand import Array, Integrand
from bfcompare.target.variables import Parameter

MAX_LABELS = 12


@dataclass(frozen=True)
class _Labelled:
    """The rows of one parameter, with the label first. A simplex has no row for its last label."""

    rows: NDArray[np.int64]
    simplex: bool
    real: bool

    def table(self, points: Array) -> Array:
        table = points[self.rows]
        return np.concatenate([table, -table.sum(0, keepdims=True)]) if self.simplex else table


class Folded:
    """An integrand cut down to one labelling, and scaled up to match."""

    def __init__(self, whole: Integrand, labelled: list[_Labelled], labels: int) -> None:
        self._whole, self._labelled, self._labels = whole, labelled, labels
        self._key = max(labelled, key=lambda part: (part.real, not part.simplex))
        self.discrete, self.cost, self.foreign = whole.discrete, whole.cost, whole.foreign

    def __call__(self, points: Array) -> tuple[Array, Array]:
        base, ratio = self._whole(points)
        in_order = (np.diff(self._key.table(points)[:, 0], axis=0) > 0).all(axis=0)
        return np.where(in_order, base + math.lgamma(self._labels + 1), -np.inf), ratio

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        points = self._whole.draw(count, rng)
        return _relabelled(points, self._labelled, self._key.table(points)[:, 0].argsort(axis=0))

    def complete(self, points: Array, rng: np.random.Generator) -> Array:
        """Unfold, so that the draws are from the posterior of the model as written."""
        order = rng.random((self._labels, points.shape[1])).argsort(axis=0)
        return self._whole.complete(_relabelled(points, self._labelled, order), rng)


def folded(integrand: Integrand, rng: np.random.Generator) -> Integrand | Folded:
    """Fold the integrand if permuting some axis of its parameters changes nothing."""
    lengths = {n for p in integrand.parameters for n in p.value.shape if 1 < n <= MAX_LABELS}
    if not lengths:
        return integrand
    points = integrand.draw(24, rng)
    expected = np.add(*integrand(points))
    finite = np.isfinite(expected)
    starts = np.cumsum([0] + [x.size for x in integrand.inputs])
    for labels in sorted(lengths, reverse=True):
        parts = (_labelled(*pair, labels) for pair in zip(integrand.parameters, starts, strict=False))
        labelled = [part for part in parts if part]
        # A swap and a rotation generate every permutation.
        generators: Any = [1, 0, *range(2, labels)], np.roll(range(labels), 1)
        moved = (_relabelled(points, labelled, np.array(g)[:, None]) for g in generators)
        gaps = (np.add(*integrand(x))[finite] - expected[finite] for x in moved)
        if labelled and finite.sum() >= 12 and all(np.abs(gap).max() < 1e-7 for gap in gaps):
            return Folded(integrand, labelled, labels)
    return integrand


def _labelled(parameter: Parameter, start: int, labels: int) -> _Labelled | None:
    shape, coordinates = parameter.value.shape, parameter.coordinates
    if labels not in shape or parameter.discrete or len(shape) != len(coordinates.shape):
        return None
    axis = shape.index(labels)
    rows = np.moveaxis(start + np.arange(coordinates.size).reshape(coordinates.shape), axis, 0)
    if len(rows) < labels - 1:
        return None
    return _Labelled(rows.reshape(len(rows), -1), len(rows) < labels, not parameter.value.positive)


def _relabelled(points: Array, labelled: list[_Labelled], order: NDArray[np.int64]) -> Array:
    result = points.copy()
    for part in labelled:
        permuted = np.take_along_axis(part.table(points), order[:, None], axis=0)
        result[part.rows] = permuted[: len(part.rows)]
    return result
