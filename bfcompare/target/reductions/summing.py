"""Sum out, exactly, discrete variables whose entries are independent given the rest.

A label for each observation, or an indicator for each site, ties a sampler in knots: no continuous
parameter can move far unless all the labels move with it. Each can be summed over on its own.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from bfcompare.target.batch import kernels
from bfcompare.target.batch.program import Program
from bfcompare.target.batch.quadratic import cut_at
from bfcompare.target.batch.separation import Entangled, separated
from bfcompare.target.integrand import Array, Integrand, is_plainly_possible
from bfcompare.target.variables import Parameter

_MOST_VALUES = 64


class Summed:
    """An integrand over the parameters that are left."""

    relaxed, unimodal = None, False

    def __init__(self, whole: Integrand, labels: Parameter) -> None:
        self._whole, self._values = whole, np.array(labels.support)
        self._rows = whole.rows_of([labels])
        self.parameters = [p for p in whole.parameters if p is not labels]
        others = [p.coordinates for p in self.parameters]
        if not (base := whole.base_without([labels])):
            raise Entangled
        # Every value tried is possible, so the guard between coordinates and value can go.
        density, (value,) = cut_at(whole.log_density, [labels.value])
        terms, entries = separated(density, [labels.coordinates, value])
        self._starts = np.flatnonzero(np.diff(entries, prepend=-1))
        self._base = base
        self._terms = Program([terms], [labels.coordinates, value, *others])
        self._chunk = max(1, 100_000 // (terms.size * len(self._values)))
        self.discrete, self.foreign = whole.discrete[~self._rows], whole.foreign
        self.cost = len(self._values) * (self._terms.cost + 2 * terms.size)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        base = self.log_base(points)
        entries = (kernels.logsumexp(table, (1,)) for table in self._tables(points))
        return base, np.concatenate([_added(each, [0])[:, 0] for each in entries]) - base

    def log_base(self, points: Array) -> Array:
        return self._base(points.T)[0]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.reduce(self._whole.draw(count, rng))

    def reduce(self, points: Array) -> Array:
        return points[~self._rows]

    def expand(self, points: Array, rng: np.random.Generator) -> Array:
        picked = [(t + rng.gumbel(size=t.shape)).argmax(axis=1) for t in self._tables(points)]
        full = np.empty((len(self._rows), points.shape[1]))
        full[~self._rows], full[self._rows] = points, self._values[np.vstack(picked).T]
        return full

    def _tables(self, points: Array) -> Iterator[Array]:
        """The log density's parts, with axes (point, value, entry), a few points at a time."""
        size = 2 * self._rows.sum()
        for start in range(0, max(points.shape[1], 1), self._chunk):
            others = points.T[start : start + self._chunk]
            inputs = np.empty((len(others), len(self._values), size + len(points)))
            inputs[..., :size], inputs[..., size:] = self._values[:, None], others[:, None]
            (terms,) = self._terms(inputs.reshape(-1, inputs.shape[2]))
            sums = _added(terms, self._starts)
            yield sums.reshape(len(others), len(self._values), len(self._starts))


def _added(terms: Array, starts: Any) -> Array:
    """Sum runs of columns. As in PyMC, a value that is ruled out hides the NaN that it causes."""
    sums = np.add.reduceat(terms, starts, axis=1)
    if np.isnan(sums).any():
        sums[np.fmin.reduceat(terms, starts, axis=1) == -np.inf] = -np.inf
    return sums


def summed(integrand: Integrand) -> Summed | None:
    """Sum out the largest such variable, if it is most of the model."""
    for labels in sorted(integrand.parameters, key=lambda p: -p.coordinates.size):
        left = len(integrand.discrete) - labels.coordinates.size
        if 0 < len(labels.support) <= _MOST_VALUES and 0 < left < labels.coordinates.size:
            with suppress(Entangled):
                smaller = Summed(integrand, labels)
                # Only the whole has slopes that lead into a small region of the prior.
                return smaller if not integrand.relaxed or is_plainly_possible(smaller) else None
    return None
