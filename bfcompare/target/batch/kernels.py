"""Batched NumPy versions of operations that NumPy lacks, or runs one entry at a time."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import lapack

Array = NDArray[Any]


def sigmoid(x: Array, out: Array | None = None) -> Array:
    out = np.negative(x, out=np.empty(x.shape) if out is None else out)
    np.exp(out, out=out)
    out += 1
    return np.reciprocal(out, out=out)


def softplus(x: Array, out: Array | None = None) -> Array:
    if x.max(initial=0) < 700:  # exp cannot overflow, which saves three passes
        return np.log1p(np.exp(x, out=out), out=out)
    return np.add(np.log1p(np.exp(-np.abs(x))), np.maximum(x, 0), out=out)


def log1mexp(x: Array, out: Array | None = None) -> Array:
    return np.positive(np.where(x < -0.693, np.log1p(-np.exp(x)), np.log(-np.expm1(x))), out=out)


def gammaln(x: Array, out: Array | None = None) -> Array:
    """NaN where differences of log gammas, which is how densities use them, are only rounding."""
    too_large = x > 1e12
    result = np.asarray(special.gammaln(x, out=out))
    result[too_large] = np.nan
    return result


def where(condition: Array, yes: Array, no: Array, out: Array | None = None) -> Array:
    # Most conditions in a density guard an edge case, and so come out the same throughout.
    if out is not None and not condition.any():
        result = no
    elif out is not None and condition.all():
        result = yes
    else:
        result = np.where(condition, yes, no)
    if out is None:
        return result
    np.copyto(out, result)
    return out


def check(log_density: Array, valid: Array, _message: str) -> Array:
    """PyMC's rule: a distribution with invalid parameters has zero density."""
    if valid.all() and len(log_density) >= len(valid):
        return log_density
    return np.where(valid.reshape(-1, *(1,) * (log_density.ndim - 1)), log_density, -np.inf)


def logsumexp(x: Array, axis: tuple[int, ...]) -> Array:
    total = np.exp(x).sum(axis)
    if total.min(initial=1) > 1e-290 and total.max(initial=1) < np.inf:
        return np.log(total, out=total)
    top = np.nan_to_num(x.max(axis, keepdims=True), posinf=0, neginf=0)
    return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)


def linear(x: Array, matrix: Array, out: Array | None = None) -> Array:
    return np.matmul(x, matrix.T, out=out)


def sum_of_squares(x: Array) -> Array:
    return np.einsum("ij,ij->i", x, x)


def gather(x: Array, *indices: Array) -> Array:
    """Index the leading axes by integers that differ from particle to particle."""
    particle = np.arange(len(x)).reshape(-1, *(1,) * (indices[0].ndim - 1))
    try:
        return x[(particle, *indices)]
    except IndexError:  # one particle must not stop the rest
        inside = [np.clip(i, -n, n - 1) for i, n in zip(indices, x.shape[1:], strict=False)]
        result = x[(particle, *inside)]
    for given, used in zip(indices, inside, strict=True) if result.dtype.kind == "f" else ():
        result[np.broadcast_to(given != used, result.shape[: given.ndim])] = np.nan
    return result


def scatter(x: Array, index: Array, shape: tuple[int, ...]) -> Array:
    """Add entries into zeros at flat positions, which may repeat."""
    result = np.zeros((np.prod(shape, dtype=int), len(x)), x.dtype)
    np.add.at(result, index, x.T)
    return result.T.reshape(len(x), *shape)


def cholesky(x: Array) -> Array:
    """The lower factor, or NaN for a matrix that is not positive definite."""
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(x)
    result = np.empty(x.shape)
    for index in np.ndindex(x.shape[:-2]):
        upper, failed = lapack.dpotrf(x[index].T)
        result[index] = np.nan if failed else upper.T
    return result


def inverse(matrix: Array) -> Array:
    return solve(matrix, np.eye(matrix.shape[-1]))


def solve(matrix: Array, b: Array) -> Array:
    """For stacks of matrices and of right-hand-side columns; NaN where a matrix is singular."""
    try:
        return np.linalg.solve(matrix, b)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(matrix).sign == 0)[..., None, None]
    safe = np.where(singular, np.eye(matrix.shape[-1]), matrix)
    return np.where(singular, np.nan, np.linalg.solve(safe, b))


def solve_lower(matrix: Array, b: Array) -> Array:
    """Forward substitution, for stacks of matrices and of right-hand-side columns."""
    stack = np.broadcast_shapes(matrix.shape[:-2], b.shape[:-2])
    size = matrix.shape[-1]
    x = np.array(np.broadcast_to(b, stack + b.shape[-2:]), dtype=float)
    if size > np.prod(stack):  # loop over whichever is shorter
        matrix = np.broadcast_to(matrix, (*stack, size, size))
        for index in np.ndindex(stack):
            solution, failed = lapack.dtrtrs(matrix[index].T, x[index], trans=1)
            x[index] = np.nan if failed else solution
        return x
    for row in range(size):
        x[..., row, :] -= np.einsum("...i,...ij->...j", matrix[..., row, :row], x[..., :row, :])
        x[..., row, :] /= matrix[..., row, row, None]
    return x
