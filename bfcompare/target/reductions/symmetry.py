"""Integrate over one labelling of a mixture's components instead of all K! of them.

A sampler that finds 23 of 24 mirror-image modes is wrong by 4% and cannot tell. Where relabelling
leaves the density unchanged, the integral is K! times that over the region where one parameter is
in order.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bfcompare.target.batch.expression import Expr, ancestry
from bfcompare.target.batch.program import Program
from bfcompare.target.batch.quadratic import degrees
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


@dataclass(frozen=True)
class _Symmetry:
    labels: int
    labelled: list[_Labelled]
    #: The rows whose values are labels: which component each observation belongs to.
    members: NDArray[np.int64]

    def key(self, points: Array) -> Array:
        """What is put in order: a location if there is one, since those tend to differ most."""
        return max(self.labelled, key=lambda p: (not p.simplex, p.real)).table(points)[:, 0]

    def relabel(self, points: Array, order: NDArray[np.int64]) -> Array:
        result = points.copy()
        for part in self.labelled:
            permuted = np.take_along_axis(part.table(points), order[:, None], axis=0)
            result[part.rows] = permuted[: len(part.rows)]
        members = points[self.members].astype(int)
        result[self.members] = np.take_along_axis(order.argsort(axis=0), members, axis=0)
        return result


class Folded:
    """An integrand cut down to one labelling, and scaled up to match."""

    relaxed, unimodal = None, False

    def __init__(self, whole: Integrand, symmetry: _Symmetry) -> None:
        self._whole, self._symmetry = whole, symmetry
        self.discrete, self.cost, self.foreign = whole.discrete, whole.cost, whole.foreign

    def __call__(self, points: Array) -> tuple[Array, Array]:
        base, ratio = self._whole(points)
        in_order = (np.diff(self._symmetry.key(points), axis=0) > 0).all(axis=0)
        return np.where(in_order, base + math.lgamma(self._symmetry.labels + 1), -np.inf), ratio

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.reduce(self._whole.draw(count, rng))

    def reduce(self, points: Array) -> Array:
        return self._symmetry.relabel(points, self._symmetry.key(points).argsort(axis=0))

    def expand(self, points: Array, rng: np.random.Generator) -> Array:
        """Unfold, so that the draws are from the posterior of the model as written."""
        order = rng.random((self._symmetry.labels, points.shape[1])).argsort(axis=0)
        return self._symmetry.relabel(points, order)


def folded(integrand: Integrand) -> Folded | None:
    """Fold the integrand if permuting some axis of its parameters changes nothing."""
    lengths = {n for p in integrand.parameters for n in p.value.shape if 1 < n <= MAX_LABELS}
    if not lengths or integrand.relaxed or integrand.foreign:
        return None
    points = integrand.draw(24, np.random.default_rng(0))
    expected = np.add(*integrand(points))
    points, expected = points[:, np.isfinite(expected)], expected[np.isfinite(expected)]
    if len(expected) < 12:
        return None
    starts = np.cumsum([0] + [x.size for x in integrand.inputs]).tolist()
    for labels in sorted(lengths, reverse=True):
        parts = (
            _labelled(p, at, labels) for p, at in zip(integrand.parameters, starts, strict=False)
        )
        members = integrand.discrete & ((points >= 0) & (points < labels)).all(axis=1)
        symmetry = _Symmetry(labels, [part for part in parts if part], np.flatnonzero(members))
        # A swap and a rotation generate every permutation.
        generators = np.array([[1, 0, *range(2, labels)], np.roll(range(labels), 1)])[..., None]
        moved = [symmetry.relabel(points, order) for order in generators]
        if symmetry.labelled and all(
            np.abs(np.add(*integrand(x)) - expected).max() < 1e-7
            and _alike_throughout(integrand, points[:, :1], x[:, :1])
            for x in moved
        ):
            return Folded(integrand, symmetry)
    return None


def _alike_throughout(integrand: Integrand, point: Array, relabelled: Array) -> bool:
    """Whether every step of the density, not just its value, is the same up to order.

    Equal values could be luck: an asymmetry may be flat, or underflow, where the prior is likely.
    """
    program = Program([integrand.log_density], integrand.inputs)
    a, b = program.trace(point.T), program.trace(relabelled.T)
    simplexes = [p for p in integrand.parameters if p.coordinates.size < p.value.size]
    degree = degrees(
        integrand.log_density, [p.coordinates for p in integrand.parameters if not p.discrete]
    )
    # A simplex's coordinates single out its last entry, though its value and density do not.
    exempt = set(ancestry(x for p in simplexes for x in (p.value, p.log_prior)))

    def entries(node: Expr, trace: dict[Expr, Array]) -> Array:
        compares = node.op.startswith(("greater", "less", "maximum", "minimum"))
        return np.sort(
            np.subtract(*(trace[x] for x in node.args)) if compares else trace[node], axis=None
        )

    nodes = (node for node in degree if degree[node] and node not in exempt)
    return all(
        np.allclose(entries(x, a), entries(x, b), 1e-7, 1e-10, equal_nan=True) for x in nodes
    )


def _labelled(parameter: Parameter, start: int, labels: int) -> _Labelled | None:
    shape, coordinates = parameter.value.shape, parameter.coordinates
    if labels not in shape or parameter.discrete or len(shape) != len(coordinates.shape):
        return None
    axis = shape.index(labels)
    rows = np.moveaxis(start + np.arange(coordinates.size).reshape(coordinates.shape), axis, 0)
    if len(rows) < labels - 1:
        return None
    return _Labelled(rows.reshape(len(rows), -1), len(rows) < labels, not parameter.value.positive)
