"""Read a vector that is linear in some inputs as a sparse matrix.

Each entry is a constant combination of *terms*, and a term is one unknown times a *factor* that
depends on the other inputs alone. The data are all in the constant matrix, so products of it can be
formed once, however many rows there are and however the factors change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from bfcompare.compiler.algebra import call, cast
from bfcompare.compiler.expression import (
    Expr,
    ancestry,
    apply,
    concatenate,
    constant,
    flatten,
    pad,
    positions,
    sources,
    take,
)
from bfcompare.compiler.forms import degrees
from bfcompare.compiler.kernels import Array
from bfcompare.compiler.telescoping import differences, running_sums

#: The most coefficients in any one matrix, which is about 400 MB.
_MOST_COEFFICIENTS = 30_000_000
#: A coefficient below this share of its row's and its column's largest is rounding.
_ROUNDING = 1e-14
#: A random walk is undone by one round of differences, and a smooth trend by two.
_MOST_DIFFERENCES = 2

type Matrix = sparse.csr_array


class NotSparse(Exception):
    """The matrix is too large to hold, or some step has no matrix that can be read off."""


@dataclass(frozen=True)
class LinearForm:
    """The vector ``matrix @ (w[unknowns] * factors[which])``, where the inputs are ``basis @ w``.

    The last unknown is the number one, and the first term is that alone. The basis has a
    determinant of one.
    """

    matrix: Matrix
    unknowns: Array
    which: Array
    factors: Expr
    basis: Matrix


def linear_form(vector: Expr, inputs: Sequence[Expr]) -> LinearForm:
    """In the inputs themselves or, for a random walk, in their running sums."""
    degree = degrees(vector, inputs)
    basis = sparse.eye_array(sum(x.size for x in inputs), format="csr")
    walks = [node for node in ancestry([vector]) if node.op == "cumsum" and degree[node]]
    for walk in walks:
        for _ in range(_MOST_DIFFERENCES):
            steps = _Reader(degree, inputs, basis).form(walk.args[0])
            change = differences(
                steps.matrix, steps.unknowns, steps.which, _runs(walk), basis.shape[0]
            )
            basis = (basis @ change).tocsr()
    return _Reader(degree, inputs, basis).form(vector)


def _runs(walk: Expr) -> Array:
    """The flat positions that a running sum passes through, a row for each run."""
    along = np.moveaxis(positions(walk), walk.detail[0] - 1, -1)
    return along.reshape(-1, along.shape[-1])


class _Reader:
    """Gives each step a matrix, with a row for each entry and a column for each term so far."""

    def __init__(self, degree: dict[Expr, int], inputs: Sequence[Expr], basis: Matrix) -> None:
        self._degree, self._basis, self._size = degree, basis, basis.shape[0]
        # A term is an earlier term times an atom, which is an entry of a fixed expression. The
        # first terms are the number one and the unknowns, and the first atom is the number one.
        self._parents, self._atoms = np.arange(self._size + 1), np.zeros(self._size + 1, dtype=int)
        self._fixed: dict[Expr, int] = {constant(1.0): 0}
        self._atom_count = 1
        own = sparse.hstack([sparse.csr_array((self._size, 1)), basis], format="csr")
        ends = np.cumsum([x.size for x in inputs])
        self._read = {x: own[end - x.size : end] for x, end in zip(inputs, ends, strict=True)}

    def form(self, vector: Expr) -> LinearForm:
        """With equal terms merged, and those that no entry uses dropped."""
        matrix = self._matrix(vector).tocoo()
        used, columns = np.unique(np.append(0, matrix.col), return_inverse=True)
        chains = [np.zeros_like(used)]
        while (used > self._size).any():
            chains.append(self._atoms[used])
            used = self._parents[used]
        monomials, which = _distinct_rows(np.sort(np.column_stack(chains), axis=1))
        terms, merged = np.unique(which * (self._size + 1) + used, return_inverse=True)
        atoms = concatenate([flatten(cast(x, np.dtype(float))) for x in self._fixed])
        columns_of_atoms = [take(atoms, column) for column in monomials.T[1:]] or [
            take(atoms, monomials[:, 0])
        ]
        return LinearForm(
            sparse.csr_array(
                (matrix.data, (matrix.row, merged[columns[1:]])), (vector.size, len(terms))
            ),
            (terms - 1) % (self._size + 1),
            terms // (self._size + 1),
            reduce(lambda a, b: apply("multiply", [a, b]), columns_of_atoms),
            self._basis,
        )

    def _matrix(self, x: Expr) -> Matrix:
        if x not in self._read:
            self._read[x] = self._new_matrix(x)
        self._read[x].resize(x.size, len(self._parents))
        return self._read[x]

    def _new_matrix(self, x: Expr) -> Matrix:
        moving = [self._degree.get(arg, 0) for arg in x.args]
        match x.op, x.args:
            case _, (a,) if x.moves:
                return self._rows(a, sources(x))
            case "add" | "subtract", (a, b):
                left, right = self._aligned([self._spread(a, x), self._spread(b, x)])
                return left + right if x.op == "add" else left - right
            case "concatenate", parts:
                starts = np.cumsum([0, *(part.size for part in parts)])
                places = [positions(part) + at for part, at in zip(parts, starts, strict=False)]
                stacked = sparse.vstack(self._aligned(list(map(self._matrix, parts))), format="csr")
                return stacked[np.concatenate(places, x.detail[0]).ravel()]
            case "linear", (a,):
                return _product(_without_rounding(x.detail[0]), self._matrix(a))
            case "multiply", (a, b) if any(moving) or a.constant or b.constant:
                a, b = (b, a) if moving[1] or a.constant else (a, b)
                return self._times(self._spread(a, x), b, _within(b, x.shape))
            case _ if not any(moving):
                return self._times(sparse.csr_array(np.ones((x.size, 1))), x, positions(x))
            case "true_divide", (a, b):
                return self._times(self._spread(a, x), call("reciprocal", b), _within(b, x.shape))
            case "where", (condition, yes, no):
                shares = (call("where", condition, *pair) for pair in ((1.0, 0.0), (0.0, 1.0)))
                pairs = zip((yes, no), shares, strict=True)
                left, right = self._aligned(
                    [
                        self._times(self._spread(a, x), share, _within(share, x.shape))
                        for a, share in pairs
                    ]
                )
                return left + right
            case "sum", (a,):
                kept = np.expand_dims(positions(x), tuple(axis - 1 for axis in x.detail[0]))
                return _added_into(np.broadcast_to(kept, a.shape), x.size, self._matrix(a))
            case "scatter", (a,):
                return _added_into(x.detail[0], x.size, self._matrix(a))
            case "cumsum", (a,):
                return running_sums(self._matrix(a), _runs(x), _require_room)
            case "matmul", (a, b):
                return self._matrix_product(a, b, x)
            case "solve" | "solve_lower", (a, b):
                identity = pad(constant(np.eye(a.shape[-1])), len(a.shape))
                return self._matrix_product(apply(x.operation, [a, identity]), b, x)
        raise NotSparse

    def _matrix_product(self, a: Expr, b: Expr, x: Expr) -> Matrix:
        _require_room(x.size * a.shape[-1])
        left, right, result = np.broadcast_arrays(
            positions(a)[..., None], positions(b)[..., None, :, :], positions(x)[..., None, :]
        )
        if self._degree.get(b):
            a, b, left, right = b, a, right, left
        return _added_into(result, x.size, self._times(self._rows(a, left), b, right))

    def _rows(self, x: Expr, rows: Array) -> Matrix:
        matrix = self._matrix(x)
        _require_room(np.diff(matrix.indptr)[rows].sum())
        return matrix[np.ravel(rows)]

    def _spread(self, arg: Expr, x: Expr) -> Matrix:
        return self._matrix(arg) if arg.shape == x.shape else self._rows(arg, _within(arg, x.shape))

    def _aligned(self, matrices: list[Matrix]) -> list[Matrix]:
        for matrix in matrices:
            matrix.resize(matrix.shape[0], len(self._parents))
        return matrices

    def _times(self, matrix: Matrix, fixed: Expr, entries: Array) -> Matrix:
        """Each row times an entry of an expression that is free of the unknowns."""
        entries = np.ravel(entries)
        if fixed.constant:
            return (sparse.diags_array(fixed.value.ravel()[entries].astype(float)) @ matrix).tocsr()
        if fixed.moves:
            return self._times(matrix, fixed.args[0], sources(fixed).ravel()[entries])
        if fixed.op == "multiply" and min(arg.size * (not arg.constant) for arg in fixed.args) <= 1:
            for arg in fixed.args:
                matrix = self._times(matrix, arg, _within(arg, fixed.shape).ravel()[entries])
            return matrix
        if fixed not in self._fixed:
            self._fixed[fixed], self._atom_count = self._atom_count, self._atom_count + fixed.size
        old, known = matrix.tocoo(), len(self._parents)
        atoms = self._fixed[fixed] + entries[old.row]
        new, columns = np.unique(atoms * known + old.col, return_inverse=True)
        self._parents = np.append(self._parents, new % known)
        self._atoms = np.append(self._atoms, new // known)
        return sparse.csr_array(
            (old.data, (old.row, known + columns)), (old.shape[0], len(self._parents))
        )


def _within(arg: Expr, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(positions(arg), shape)


def _added_into(targets: Array, count: int, matrix: Matrix) -> Matrix:
    rows = np.ravel(targets)
    return (
        sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (count, len(rows)))
        @ matrix
    )


def _product(a: Matrix, b: Matrix) -> Matrix:
    _require_room(min(np.diff(b.indptr)[a.indices].sum(), a.shape[0] * len(np.unique(b.indices))))
    return a @ b


def _without_rounding(dense: Array) -> Matrix:
    """A matrix that came from a factorisation has rounding where it should have zeros."""
    size = np.abs(dense)
    least = _ROUNDING * np.minimum(
        size.max(axis=0, initial=0), size.max(axis=1, initial=0)[:, None]
    )
    return sparse.csr_array(np.where(size < least, 0, dense))


def _distinct_rows(table: Array) -> tuple[Array, Array]:
    """As ``np.unique`` along the first axis, which is many times slower."""
    labels = np.zeros(len(table), dtype=int)
    for column in table.T:
        _, first, labels = np.unique(
            labels * (column.max() + 1) + column, return_index=True, return_inverse=True
        )
    return table[first], labels


def _require_room(coefficients: int) -> None:
    if coefficients > _MOST_COEFFICIENTS:
        raise NotSparse
