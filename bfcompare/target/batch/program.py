"""Evaluate expressions on a table of particles, in bounded memory."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bfcompare.target.batch.expression import MOVES, Expr, ancestry

Array = NDArray[Any]

#: Stands for the generator of a program that draws random numbers, once for each particle.
RANDOM = Expr("input", np.array([None]))

_MAY_ALIAS = MOVES | {"check", "item"}
#: Rough nanoseconds an entry. They size the work, and must not depend on the machine: a seed has
#: to give the same result everywhere.
_COSTS = {
    **dict.fromkeys(["exp", "log", "log1p", "sqrt", "take", "where", "concatenate"], 1.0),
    **dict.fromkeys(["softplus", "sigmoid", "logsumexp", "power", "gather", "solve"], 3.0),
    **dict.fromkeys(["gammaln", "log_ndtr", "ndtr", "erf", "erfc", "erfcx", "sin", "cos"], 15.0),
    **dict.fromkeys(["betainc", "gammainc", "gammaincc", "hyp2f1", "ive", "kve"], 200.0),
}


class Program:
    """Expressions as a function of a table whose columns are the entries of `inputs`."""

    def __init__(self, outputs: Sequence[Expr], inputs: Sequence[Expr]) -> None:
        self.inputs = list(inputs)
        self.nodes, self._place = _distinct([*inputs, RANDOM, *ancestry(outputs)])
        self._outputs = [self._place[output] for output in outputs]
        self._arguments = [tuple(self._place[arg] for arg in node.args) for node in self.nodes]
        self._steps = [index for index, node in enumerate(self.nodes) if node.args]
        self._constants = [node.probe if node.constant else None for node in self.nodes]
        self._slots = self._share_buffers()
        self._local = threading.local()

        steps = [self.nodes[index] for index in self._steps]
        #: Whether it calls Python code that holds the interpreter and may not be reentrant.
        self.foreign = any(node.op == "foreign" for node in steps)
        #: Rough nanoseconds for one particle.
        self.cost = sum(map(_cost, steps))
        sizes = [1] + [node.size for node in steps if node.op != "foreign"]
        # Stay in cache, unless Python's time for each step would then outweigh the arithmetic.
        wanted = max(50_000 // max(sizes), 4_000 * len(sizes) // sum(sizes))
        self._chunk = max(1, min(wanted, 4_000_000 // max(sizes), 4096))

    def __call__(self, points: Array, rng: np.random.Generator | None = None) -> list[Array]:
        nodes = [self.nodes[index] for index in self._outputs]
        results = [np.empty((len(points), *node.shape), node.probe.dtype) for node in nodes]
        for start in range(0, len(points), self._chunk):
            rows = slice(start, start + self._chunk)
            chunk = points[rows]
            values = self._run(chunk, rng, self._buffers(len(chunk)))
            for result, index in zip(results, self._outputs, strict=True):
                result[rows] = values[index]
        return results

    def trace(self, points: Array) -> dict[Expr, Array]:
        """Every intermediate value, for finding out why a result is undefined."""
        values = self._run(points, None, [None] * len(self.nodes))
        return {node: values[index] for node, index in self._place.items()}

    def _run(self, points: Array, rng: Any, buffers: list[Array | None]) -> list[Any]:
        values: list[Any] = self._constants.copy()
        column = 0
        for index, node in enumerate(self.inputs):
            block = points[:, column : column + node.size]
            values[index] = block.reshape(len(points), *node.shape)
            column += node.size
        values[len(self.inputs)] = np.broadcast_to(rng, len(points)) if rng else None
        with np.errstate(all="ignore"):
            for index in self._steps:
                node, out = self.nodes[index], buffers[index]
                args = [values[arg] for arg in self._arguments[index]]
                if out is None:
                    values[index] = node.kernel(*args, *node.detail)
                else:
                    values[index] = node.kernel(*args, *node.detail, out=out)
        return values

    def _share_buffers(self) -> dict[int, int]:
        """Let each step overwrite an array that nothing will read again."""
        last_use = dict.fromkeys(self._outputs, len(self.nodes))
        for index in reversed(self._steps):
            until = last_use[index] if self.nodes[index].op in _MAY_ALIAS else index
            for arg in self._arguments[index]:
                last_use[arg] = max(until, last_use.get(arg, 0))
        slots: dict[int, int] = {}
        expiring: dict[int, list[int]] = defaultdict(list)
        free: dict[Hashable, list[int]] = defaultdict(list)
        for index in self._steps:
            node = self.nodes[index]
            for old in expiring.pop(index, []):
                free[self.nodes[old].shape, self.nodes[old].probe.dtype].append(slots[old])
            if node.elementwise or node.op == "linear":
                spare = free[node.shape, node.probe.dtype]
                slots[index] = spare.pop() if spare else index
                expiring[last_use[index]].append(index)
        return slots

    def _buffers(self, count: int) -> list[Array | None]:
        """This thread's working arrays for a chunk of `count` particles."""
        cache: dict[Any, list[Array | None]] = self._local.__dict__
        if count not in cache:
            if len(cache) >= 4:
                cache.clear()
            arrays = {s: _empty(count, self.nodes[s]) for s in set(self._slots.values())}
            cache[count] = [arrays.get(self._slots.get(i, -1)) for i in range(len(self.nodes))]
        return cache[count]


def _distinct(ordered: list[Expr]) -> tuple[list[Expr], dict[Expr, int]]:
    """Merge expressions that compute the same thing, and say where each one went."""
    nodes: list[Expr] = []
    place: dict[Expr, int] = {}
    seen: dict[Hashable, int] = {}
    for node in ordered:
        key: Hashable = node
        if node.constant:
            key = _key(node.probe)
        elif node.args:
            key = node.kernel, *(place[arg] for arg in node.args), *map(_key, node.detail)
        place[node] = seen.setdefault(key, len(nodes))
        if place[node] == len(nodes):
            nodes.append(node)
    return nodes, place


def _key(detail: Any) -> Hashable:
    if not isinstance(detail, np.ndarray):
        return (detail,)
    return detail.shape, detail.dtype, detail.tobytes() if detail.size <= 4096 else id(detail)


def _empty(count: int, node: Expr) -> Array:
    """An array with its longest axis contiguous, so that NumPy's inner loops are long."""
    shape = (count, *node.shape)
    order = sorted(range(len(shape)), key=shape.__getitem__)
    array = np.empty([shape[axis] for axis in order], node.probe.dtype)
    return array.transpose([order.index(axis) for axis in range(len(shape))])


def _cost(node: Expr) -> float:
    if node.op == "foreign":
        return 5000.0
    if node.op in ("reshape", "transpose", "broadcast", "item"):
        return 0.0
    if node.op == "linear":
        return node.size * (0.2 + 0.04 * node.args[0].size)
    if node.op == "cholesky":
        return node.size * (3 + 0.02 * node.shape[-1])
    if node.op in ("inverse", "det"):
        return node.args[0].size * (20 + 0.1 * node.args[0].shape[-1])
    return max(node.size, node.args[0].size) * _COSTS.get(node.op, 0.4)
