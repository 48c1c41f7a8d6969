"""Linear Gaussian models, with scales that are known or that share one gamma precision.

Every normal density, of a prior or of the data, is a square. Their sum is a least-squares problem
in the normal unknowns, whose least value and determinant give the integral. A precision is
conjugate if it multiplies every square that its unknowns are linked to.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.tensor.random import basic
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from bfcompare.conjugacy.graphs import matrix_product
from bfcompare.conjugacy.polynomials import Array, Polynomial, TooLarge, joined
from bfcompare.conjugacy.rates import powers_of_rates
from bfcompare.conjugacy.updates import Distribution, Step, latex, shown
from bfcompare.conjugacy.variables import NotConjugate, Unknowns, listed

_SCALE = "a fixed multiple of the root of an inverse gamma variance, or of 1 over a gamma precision"
#: The most normal unknowns, the most work in their factorisation, and the entries to hold at once.
_MOST_UNKNOWNS, _MOST_WORK, _AT_ONCE = 3000, 3e10, 4e6


@dataclass(frozen=True)
class Squared:
    """For each entry, a standard normal density at its residual, over its scale."""

    name: str
    residuals: Polynomial
    scales: Polynomial
    constant: float = 0.0


@dataclass(frozen=True)
class Solution:
    """The Gaussian integral is ``exp(log) * r**shape * exp(-rate * r)`` over the precisions r."""

    log: float
    #: For each unknown, what it adds to the shape and to the rate, as two rows.
    gains: Array
    #: The normal unknowns, with their mean and a root of their covariance at unit precision.
    numbers: Array
    mean: Array
    root: Array
    #: For each of them, the precision that it is linked to, or -1; and whether it is in the data's
    #: units, and not divided by the noise.
    precisions: Array
    centred: Array
    steps: list[Step]

    def marginal(self, weights: Array, shapes_and_rates: Array) -> Distribution | None:
        """Of the combinations in the rows of `weights`. None if they have no standard one."""
        used = weights.any(axis=0)
        mean, sd = weights @ self.mean, np.linalg.norm(weights @ self.root, axis=-1)
        if (self.precisions[used] < 0).all():
            return Distribution("Normal", {"mu": mean, "sigma": sd})
        own = np.where(weights != 0, self.precisions, -2).max(axis=-1)
        if (
            not self.centred[used].all()
            or ((weights != 0) & (self.precisions != own[..., None])).any()
            or (own < 0).any()
        ):
            return None
        shape, rate = shapes_and_rates[:, own]
        return Distribution(
            "StudentT", {"nu": 2 * shape, "mu": mean, "sigma": sd * np.sqrt(rate / shape)}
        )


def squared(
    name: str, law: type, value: Array, parameters: Sequence[Any], unknowns: Unknowns
) -> Squared | None:
    if law is basic.LogNormalRV and (value > 0).all():
        logs = np.log(value, dtype=float)
        found = prior(name, basic.NormalRV, unknowns.polynomial(logs), parameters, unknowns)
        return Squared(name, found.residuals, found.scales, -logs.sum())
    if law in (basic.NormalRV, basic.MvNormalRV):
        return prior(name, law, unknowns.polynomial(value), parameters, unknowns)
    return None


def prior(
    name: str, law: type, value: Polynomial, parameters: Sequence[Any], unknowns: Unknowns
) -> Squared:
    mean, spread = map(unknowns.polynomial, parameters)
    if law is basic.NormalRV:
        if not unknowns.is_positive(spread):
            raise unknowns.refusal(spread, f'the sigma of "{name}"', _SCALE)
        return Squared(name, (value - mean) * spread**-1, spread.spread(value.shape))
    # A covariance may be a fixed matrix times one common factor.
    common = Polynomial((), np.zeros(1, dtype=int), spread.monomials[:1], np.ones(1), spread.table)
    if (spread.monomials != common.monomials).any() or not unknowns.is_positive(common):
        raise unknowns.refusal(
            spread, f'the covariance of "{name}"', "a fixed matrix times one variance"
        )
    factor = np.linalg.cholesky(spread.at(np.ones(len(unknowns.owners))))
    gaps = value - mean
    white = matrix_product(
        unknowns.polynomial(np.linalg.inv(factor)), gaps.take(gaps.positions[..., None])
    )
    scales = unknowns.polynomial(np.diagonal(factor, axis1=-2, axis2=-1)) * common**0.5
    return Squared(name, white * common**-0.5, scales.spread(value.shape))


def solve(terms: Sequence[Squared], unknowns: Unknowns) -> Solution:
    numbers = np.concatenate(
        [np.zeros(0, dtype=int), *(x.numbers.ravel() for x in unknowns.of("Normal"))]
    )
    gains, nothing = np.zeros((2, len(unknowns.owners))), np.zeros(0)
    if not terms:
        return Solution(0.0, gains, numbers, nothing, np.zeros((0, 0)), numbers, nothing, [])
    residuals, scales = joined([t.residuals for t in terms]), joined([t.scales for t in terms])
    names = np.repeat(np.arange(len(terms)), [term.residuals.size for term in terms])
    normal, precision, power = _parts(residuals, unknowns)
    _, of_scale, scale_power = _parts(scales, unknowns)
    rows, columns, is_offset = residuals.entries, numbers.searchsorted(normal), normal < 0

    # Rows that share a normal unknown must share a precision, and each unknown its power of that.
    shape = residuals.size, len(numbers)
    matrix = sparse.csr_array(
        (residuals.weights[~is_offset], (rows[~is_offset], columns[~is_offset])), shape
    )
    _, groups = connected_components(
        sparse.block_array(
            [[sparse.csr_array((shape[0],) * 2), matrix], [None, sparse.csr_array((shape[1],) * 2)]]
        ),
        directed=False,
    )
    of_rows, of_columns = np.split(groups, [shape[0]])
    shared, own_power = np.full(len(groups), -1), np.zeros(shape[1] + 1)
    np.maximum.at(shared, of_rows[rows], precision)
    np.maximum.at(shared, of_rows, of_scale)
    own_power[columns[~is_offset]] = power[~is_offset]
    linked = shared[of_rows[rows]]
    wanted = np.where(is_offset, 0.5 * (linked >= 0), own_power[columns])
    broken = (power != wanted) | ((precision >= 0) & (precision != linked))
    if broken.any() or ((of_scale >= 0) & (of_scale != shared[of_rows])).any():
        involved = np.isin(of_rows, of_rows[rows[broken]]) if broken.any() else of_scale >= 0
        raise NotConjugate(
            f"{unknowns.named(np.unique(shared[of_rows[involved]].clip(0)))} does not "
            f"scale the variances of all of "
            f"{listed(terms[i].name for i in np.unique(names[involved]))} alike"
        )

    mean, factor, squares = _least_squares(
        matrix, np.bincount(rows, residuals.weights * is_offset, shape[0])
    )
    by_row, by_column = shared[of_rows], shared[of_columns]
    np.add.at(gains[0], of_scale[of_scale >= 0], -scale_power[of_scale >= 0])
    np.add.at(gains[0], by_column[by_column >= 0], -own_power[:-1][by_column >= 0])
    np.add.at(gains[1], by_row[by_row >= 0], squares[by_row >= 0] / 2)
    log_determinant = 2 * (np.log(np.abs(np.diag(factor))).sum() + np.log(scales.weights).sum())
    count, form = shape[0] - shape[1], squares[by_row < 0].sum()
    log = -(count * np.log(2 * np.pi) + log_determinant + form) / 2
    root = linalg.solve_triangular(factor, np.eye(shape[1]))
    steps = [
        _step(
            unknowns.named(numbers) if len(numbers) else "",
            count,
            log_determinant,
            form,
            log,
            (by_row >= 0).any(),
        )
    ]
    return Solution(
        log + sum(term.constant for term in terms),
        gains,
        numbers,
        mean,
        root,
        by_column,
        own_power[:-1] == 0.5,
        steps,
    )


def _parts(x: Polynomial, unknowns: Unknowns) -> tuple[Array, Array, Array]:
    """For each term: its normal unknown and its precision, or -1, and that precision's power."""
    distinct, places = np.unique(x.monomials, return_inverse=True)
    found = np.empty((len(distinct), 3))
    for row, monomial in zip(found, (unknowns.table.listed[n] for n in distinct), strict=True):
        normal = [
            n for n, power in monomial if unknowns.owners[n].family == "Normal" and power == 1
        ]
        rates = powers_of_rates(monomial, unknowns)
        if max(len(normal), len(rates)) > 1 or len(normal) + len(rates) < len(monomial):
            names = unknowns.named(n for n, _ in monomial)
            raise NotConjugate(
                f"a normal's mean is not linear in {names}, or its sigma is not {_SCALE}"
            )
        row[:] = (normal or [-1])[0], *(rates or [(-1, 0)])[0]
    normal, precision, power = found[places].T
    return normal.astype(int), precision.astype(int), power


def _least_squares(matrix: sparse.csr_array, offsets: Array) -> tuple[Array, Array, Array]:
    """The solution, the triangular factor, and each squared residual. QR spares the digits."""
    used, size = np.flatnonzero(np.diff(matrix.indptr)), matrix.shape[1]
    if size > _MOST_UNKNOWNS or len(used) * size**2 > _MOST_WORK:
        raise TooLarge
    factor = np.zeros((size + 1, size + 1))
    for rows in np.array_split(used, 1 + int(len(used) * size // _AT_ONCE)):
        factor = np.linalg.qr(
            np.vstack([np.column_stack([matrix[rows].toarray(), offsets[rows]]), factor]), mode="r"
        )
    solution = -linalg.solve_triangular(factor[:size, :size], factor[:size, size])
    return solution, factor[:size, :size], np.square(matrix @ solution + offsets)


def _step(
    names: str, count: int, log_determinant: float, form: float, log: float, scaled: bool
) -> Step:
    sentence = f"With {names} integrated out, the" if names else "The"
    sentence += f" {count} normal values y are jointly normal, with mean m and covariance C"
    sentence += (
        ", over any precision. That precision's sum of squares is in its own step."
        if scaled
        else "."
    )
    numbers = f"({count} log 2 pi + {shown(log_determinant)} + {shown(form)}) / 2"
    return Step(
        sentence,
        f"-(n log 2 pi + log |C| + (y - m)' C^-1 (y - m)) / 2 = -{numbers} = {shown(log)}",
        rf"-\tfrac12 \left[n \log 2\pi + \log|C| + (y - m)^\top C^{{-1}} (y - m)\right] = "
        rf"-\tfrac12 \left[{count} \log 2\pi + {latex(log_determinant)} + {latex(form)}\right]"
        f" = {latex(log)}",
        log,
    )
