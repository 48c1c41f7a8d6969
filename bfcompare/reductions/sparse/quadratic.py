"""The precision matrix and the slope of ``pulls @ v - v @ weights @ v / 2``, for a linear form v.

With few factors, the sums over the rows are made once, and a particle only multiplies pairs of
factors. With a factor for each coefficient, as in a Gaussian process, a dense product is quicker.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bfcompare.compiler import LinearForm, NotSparse
from bfcompare.model.factors import Array
from bfcompare.reductions.sparse.cholesky import DENSE_COST, GATHERED_COST

#: The most pairs of terms, or entries of a dense matrix, to hold.
_MOST_ENTRIES = 20_000_000
#: A matrix with a larger share of its entries filled is multiplied as a dense one.
_FILLED = 0.1
#: A product of two columns below this share of their lengths is rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Quadratic:
    """Entries on and below the diagonal. The row after the last unknown's holds the slope at 0."""

    rows: Array
    columns: Array
    #: From the factors to those entries.
    entries: Callable[[Array], Array]
    #: Rough nanoseconds for one particle.
    cost: float

    def pattern(self, size: int) -> sparse.csr_array:
        inside = self.rows < size
        places = self.rows[inside], self.columns[inside]
        return sparse.csr_array((np.ones(inside.sum()), places), (size, size))


def quadratic(form: LinearForm, weights: sparse.csr_array, pulls: Array) -> Quadratic:
    rows, width = form.matrix.shape[0], form.basis.shape[0] + 1
    pairs = (
        min(
            np.square(np.diff(form.matrix.indptr), dtype=float).sum(),
            len(np.unique(form.matrix.indices)) ** 2,
        )
        / 2
    )
    dense_cost = DENSE_COST * 2 * rows * width**2 + 2 * GATHERED_COST * (rows + width) * width
    if pairs < _MOST_ENTRIES and GATHERED_COST * pairs < dense_cost:
        return _folded(form, weights, pulls)
    if rows * width > _MOST_ENTRIES:
        raise NotSparse
    return _dense(form, weights, pulls, dense_cost)


def pattern(form: LinearForm, coupled: sparse.csr_array) -> sparse.csr_array:
    """Which pairs of unknowns are joined, by weights that are zero wherever `coupled` is."""
    size, entries = form.basis.shape[0], form.matrix.tocoo()
    places = entries.row, form.unknowns[entries.col]
    used = sparse.csr_array((np.ones(entries.nnz), places), (entries.shape[0], size + 1))[:, :size]
    if min(np.square(np.diff(used.indptr), dtype=float).sum(), size**2) > _MOST_ENTRIES:
        raise NotSparse
    return _gram(used, coupled).tocsr()


def _gram(matrix: sparse.csr_array, weights: sparse.csr_array) -> sparse.coo_array:
    if matrix.nnz > _FILLED * np.prod(matrix.shape):
        dense = matrix.toarray()
        gram = dense.T @ (weights @ dense)
        # A design that has been rotated has rounding where its columns are orthogonal.
        lengths = np.sqrt(np.abs(np.diag(gram)))
        return sparse.coo_array(
            np.where(np.abs(gram) < _ROUNDING * np.outer(lengths, lengths), 0, gram)
        )
    return (matrix.T @ (weights @ matrix)).tocoo()


def _folded(form: LinearForm, weights: sparse.csr_array, pulls: Array) -> Quadratic:
    size, gram, pulled = form.basis.shape[0], _gram(form.matrix, weights), pulls @ form.matrix
    # A pull is as a product with the first term, which is the number one.
    a, b = (
        np.append(gram.row, np.zeros(len(pulled), dtype=int)),
        np.append(gram.col, range(len(pulled))),
    )
    rows, columns = form.unknowns[a], form.unknowns[b]
    values = np.append(np.where(rows[: gram.nnz] == size, -gram.data, gram.data), pulled)
    kept = (rows >= columns) & (columns < size) & (values != 0)
    first, second = form.which[a[kept]], form.which[b[kept]]
    count = form.factors.size
    pairs, pair = np.unique(
        np.maximum(first, second) * count + np.minimum(first, second), return_inverse=True
    )
    places, place = np.unique(rows[kept] * size + columns[kept], return_inverse=True)
    sums = sparse.csr_array((values[kept], (place, pair)), (len(places), len(pairs)))
    left, right = np.divmod(pairs, count)
    return Quadratic(
        *np.divmod(places, size),
        lambda factors: sums @ (factors.take(left, axis=0) * factors.take(right, axis=0)),
        GATHERED_COST * (len(pairs) + len(places)) + sums.nnz,
    )


def _dense(form: LinearForm, weights: sparse.csr_array, pulls: Array, cost: float) -> Quadratic:
    width = form.basis.shape[0] + 1
    rows, columns = (x[:-1] for x in np.tril_indices(width))

    def by_factor(terms: sparse.coo_array) -> sparse.csr_array:
        places = terms.row.astype(int) * width + form.unknowns[terms.col], form.which[terms.col]
        return sparse.csr_array((terms.data, places), (len(pulls) * width, form.factors.size))

    coefficients = [by_factor(x.tocoo()) for x in (form.matrix, weights @ form.matrix)]

    def entries(factors: Array) -> Array:
        plain, weighted = (
            np.ascontiguousarray((x @ factors).T).reshape(-1, len(pulls), width)
            for x in coefficients
        )
        gram = plain.mT @ weighted
        gram[:, -1] = pulls @ plain - gram[:, -1]
        return gram[:, rows, columns].T

    return Quadratic(rows, columns, entries, cost)
