"""Array expressions with a leading particle axis, and the operations that only move entries."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Shape = tuple[int, ...]

#: Operations whose every entry is an entry of their only argument.
MOVES = frozenset({"reshape", "transpose", "broadcast", "take"})


@dataclass(eq=False, slots=True)
class Expr:
    """The value of ``kernel(*args, *detail)`` for each particle.

    ``probe`` is the value for one made-up particle. It gives the shape and type and, for a
    constant, the value. ``finite`` and ``positive`` hold in exact arithmetic, whatever rounding
    may do: ``exp(x)`` is positive even where it underflows.
    """

    op: str
    probe: Any
    args: tuple["Expr", ...] = ()
    kernel: Any = None
    detail: tuple[Any, ...] = ()
    finite: bool = False
    positive: bool = False
    elementwise: bool = False
    shape: Shape = field(init=False)
    size: int = field(init=False)
    constant: bool = field(init=False)

    def __post_init__(self) -> None:
        self.shape, self.size = self.probe.shape[1:], self.probe.size
        self.constant = self.op == "constant"

    @property
    def value(self) -> NDArray[Any]:
        return self.probe[0, ...]


common_shape = lru_cache(maxsize=256)(np.broadcast_shapes)


@cache
def widest(dtype: Any) -> np.dtype[Any]:
    """All arithmetic is in double precision, whatever the model was built in."""
    kind = np.dtype(dtype).kind
    return np.dtype({"f": np.float64, "i": np.int64, "u": np.int64}.get(kind, dtype))


def constant(value: ArrayLike) -> Expr:
    array = np.asarray(value)
    array = array.astype(widest(array.dtype), copy=False)
    if array.size > 1:
        low, high = array.min().item(), array.max().item()
    else:  # much quicker, and most constants are one number
        low = high = array.item() if array.size else 0
    finite = -np.inf < low and high < np.inf
    return Expr("constant", array[None], finite=finite, positive=finite and low > 0)


def placeholder(example: NDArray[Any]) -> Expr:
    """Numbers like these, which the caller of a program supplies."""
    return Expr("input", example[None].astype(float), finite=True)


def apply(
    op: str,
    kernel: Callable[..., Any],
    args: Sequence[Expr],
    *detail: Any,
    finite: bool = False,
    positive: bool = False,
    elementwise: bool = False,
) -> Expr:
    """Make an expression, or its value if every argument is constant."""
    probe = kernel(*(arg.probe for arg in args), *detail)
    if all(arg.constant for arg in args):
        return constant(probe[0])
    return Expr(op, probe, tuple(args), kernel, detail, finite, positive, elementwise)


def ancestry(outputs: Iterable[Expr]) -> list[Expr]:
    """Every expression that the outputs need, each after its arguments."""
    order: dict[Expr, None] = {}
    stack = list(outputs)[::-1]
    while stack:
        waiting = [arg for arg in stack[-1].args if arg not in order]
        if waiting:
            stack.extend(waiting[::-1])
        else:
            order[stack.pop()] = None
    return list(order)


def _move(op: str, kernel: Callable[..., Any], x: Expr, detail: Any) -> Expr:
    return apply(op, kernel, [x], detail, finite=x.finite, positive=x.positive)


def move_like(move: Expr, x: Expr) -> Expr:
    """Move the entries of `x` as `move` does those of its argument."""
    return _move(move.op, move.kernel, x, *move.detail)


def positions(x: Expr) -> NDArray[np.int64]:
    return np.arange(x.size).reshape(x.shape)


def sources(move: Expr) -> NDArray[np.int64]:
    """The flat position in its argument of each entry of a move."""
    return move.kernel(positions(move.args[0])[None], *move.detail)[0]


def _reshape(x: NDArray[Any], shape: Shape) -> NDArray[Any]:
    return x.reshape(len(x), *shape)


def reshape(x: Expr, shape: Shape) -> Expr:
    if x.op == "reshape":
        x = x.args[0]
    return x if x.shape == shape else _move("reshape", _reshape, x, shape)


def pad(x: Expr, ndim: int) -> Expr:
    """Add leading axes, as broadcasting would if the particle axis were not in the way."""
    return x if len(x.shape) >= ndim else reshape(x, (1,) * (ndim - len(x.shape)) + x.shape)


def transpose(x: Expr, order: Sequence[int]) -> Expr:
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    if long_axes == sorted(long_axes):
        return reshape(x, tuple(x.shape[axis] for axis in order))
    return _move("transpose", np.transpose, x, (0, *(axis + 1 for axis in order)))


def _broadcast(x: NDArray[Any], shape: Shape) -> NDArray[Any]:
    return np.broadcast_to(x, (len(x), *shape))


def broadcast(x: Expr, shape: Shape) -> Expr:
    x = pad(x, len(shape))
    return x if x.shape == shape else _move("broadcast", _broadcast, x, shape)


def _take(x: NDArray[Any], index: NDArray[np.int64]) -> NDArray[Any]:
    flat = x.reshape(len(x), -1)
    # Each form keeps the longer axis contiguous, which is what later arithmetic wants.
    return flat.take(index, axis=1) if index.size > len(x) else flat[:, index]


def take(x: Expr, index: NDArray[np.int64]) -> Expr:
    """The entries of `x` at these flat positions."""
    while x.op in MOVES:
        x, index = x.args[0], np.asarray(sources(x).ravel()[index])
    if index.size == x.size and (index.ravel() == np.arange(x.size)).all():
        return reshape(x, index.shape)
    return _move("take", _take, x, index)


def _concatenate(*parts_and_axis: Any) -> NDArray[Any]:
    *parts, axis = parts_and_axis
    count = max(map(len, parts))
    whole = [p if len(p) == count else np.broadcast_to(p, (count, *p.shape[1:])) for p in parts]
    return np.concatenate(whole, axis=axis + 1)


def concatenate(parts: Sequence[Expr], axis: int = 0) -> Expr:
    if len(parts) == 1:
        return parts[0]
    finite, positive = all(p.finite for p in parts), all(p.positive for p in parts)
    return apply("concatenate", _concatenate, parts, axis, finite=finite, positive=positive)


def flatten(x: Expr) -> Expr:
    return reshape(x, (x.size,))
