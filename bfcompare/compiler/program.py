"""Evaluate expressions, and their gradients, on a table of particles in bounded memory."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bfcompare.compiler.expression import RANDOM, Expr, ancestry
from bfcompare.compiler.kernels import Array
from bfcompare.compiler.operations import Trait
from bfcompare.compiler.pullbacks import by_differences

#: How many entries of an array stay in the processor's cache.
_IN_CACHE = 50_000
#: With fewer entries than this to a NumPy call, Python's own time outweighs the arithmetic.
_WORTH_A_CALL = 4_000
#: The most entries of one array. A loop makes a call for each step, so it may have more.
_MOST_ENTRIES, _MOST_ENTRIES_IN_A_LOOP = 4_000_000, 12_000_000
_MOST_PARTICLES = 4096
#: A thread keeps working arrays for this many sizes of chunk.
_KEPT_SIZES = 4


class Program:
    """Expressions as a function of a table whose columns are the entries of `inputs`."""

    def __init__(
        self, outputs: Sequence[Expr], inputs: Sequence[Expr], fixed: Sequence[Expr] = ()
    ) -> None:
        """`fixed` are further inputs, for which no gradient is wanted."""
        self._differentiated, inputs = len(inputs), [*inputs, *fixed]
        self.inputs, self.outputs = inputs, list(outputs)
        self.nodes, self._place = _distinct([*inputs, RANDOM, *ancestry(outputs)])
        self._outputs = [self._place[output] for output in outputs]
        self._steps = [
            (index, node, tuple(self._place[arg] for arg in node.args))
            for index, node in enumerate(self.nodes)
            if node.args
        ]
        self._constants = [node.probe if node.constant else None for node in self.nodes]
        self._local = threading.local()

        steps = [node for _, node, _ in self._steps]
        #: Whether it calls Python code that holds the interpreter and may not be reentrant.
        self.foreign = any(node.has(Trait.FOREIGN) for node in steps)
        #: Whether any step is an estimate with noise of its own.
        self.noisy = any(node.has(Trait.NOISY) for node in steps)
        #: Whether any step integrates parameters out.
        self.marginal = any(node.has(Trait.MARGINAL) for node in steps)
        #: Whether it has a reverse pass. If not, its gradient is found by central differences.
        self.differentiable = all(node.operation.pullback for node in steps)
        #: Rough nanoseconds for one particle.
        self.cost = sum(map(_cost, steps))
        #: How many NumPy calls it makes for each chunk of particles, however few those are.
        self.calls = sum(node.operation.calls for node in steps)
        self._sizes = [1] + [node.size for node in steps if node.op != "foreign"]
        wanted = _WORTH_A_CALL * (self.calls + 1) // sum(self._sizes)
        most = _MOST_ENTRIES_IN_A_LOOP if self.calls > len(steps) else _MOST_ENTRIES
        largest = max(self._sizes)
        self.chunk = max(
            1, min(max(_IN_CACHE // largest, wanted), most // largest, _MOST_PARTICLES)
        )
        # The reverse pass needs every intermediate value at once.
        self.gradient_chunk = max(1, min(self.chunk, _MOST_ENTRIES_IN_A_LOOP // sum(self._sizes)))

    def __call__(self, points: Array, rng: np.random.Generator | None = None) -> list[Array]:
        nodes = [self.nodes[index] for index in self._outputs]
        results = [np.empty((len(points), *node.shape), node.probe.dtype) for node in nodes]
        with np.errstate(all="ignore"):
            for start in range(0, len(points), self.chunk):
                rows = slice(start, start + self.chunk)
                chunk = points[rows]
                generators = np.broadcast_to(np.array(rng), len(chunk)) if rng else None
                values = self.forward(self._blocks(chunk), generators, self._buffers(len(chunk)))
                for result, index in zip(results, self._outputs, strict=True):
                    result[rows] = values[index]
        return results

    def on_arrays(self, blocks: Sequence[Array]) -> list[Array]:
        """The outputs for one chunk, from an array for each input. They last for one call."""
        return self.outputs_in(self.forward(blocks, None, self._buffers(len(blocks[0]))))

    def at_once(self, points: Array) -> list[Array]:
        """The outputs, without cutting the table into chunks."""
        return self.outputs_in(self.forward(self._blocks(points)))

    def gradient(self, points: Array, weights: Sequence[float]) -> Array:
        """The gradient of a weighted sum of scalar outputs, as a table like `points`."""
        gradient = np.zeros(points.shape)
        chunk = self.gradient_chunk
        with np.errstate(all="ignore"):
            if not self.differentiable:
                return by_differences(lambda rows: np.dot(weights, self(rows)), points)
            for start in range(0, len(points), chunk):
                rows = points[start : start + chunk]
                seeds = [np.full(len(rows), weight) for weight in weights]
                found = self.backward(self.forward(self._blocks(rows)), seeds)
                blocks = self._blocks(gradient[start : start + chunk])
                for block, part in zip(blocks, found, strict=True):
                    if part is not None:
                        block[...] = part
        return gradient

    def trace(self, points: Array) -> dict[Expr, Array]:
        """Every intermediate value, each after its arguments."""
        with np.errstate(all="ignore"):
            values = self.forward(self._blocks(points))
        return {node: values[index] for node, index in self._place.items()}

    def forward(
        self, blocks: Sequence[Array], generators: Any = None, buffers: Sequence[Any] = ()
    ) -> list[Any]:
        """The value of every node, from an array for each input."""
        values: list[Any] = self._constants.copy()
        values[: len(blocks) + 1] = *blocks, generators
        for index, node, arguments in self._steps:
            args = [values[arg] for arg in arguments]
            if buffers and (out := buffers[index]) is not None:
                values[index] = node.operation.kernel(*args, *node.detail, out=out)
            else:
                values[index] = node.operation.kernel(*args, *node.detail)
        return values

    def outputs_in(self, values: Sequence[Array]) -> list[Array]:
        return [values[index] for index in self._outputs]

    def backward(self, values: Sequence[Array], seeds: Sequence[Array]) -> list[Array | None]:
        """Reverse-mode differentiation: the gradient for each input, from that for each output."""
        gradients: list[Any] = [None] * len(self.nodes)

        def add(index: int, part: Array) -> None:
            shape = self.nodes[index].shape
            if part.shape[1:] != shape:
                spread = tuple(axis for axis, length in enumerate(shape, 1) if length == 1)
                part = part.sum(spread, keepdims=True)
            gradients[index] = part if gradients[index] is None else gradients[index] + part

        for index, seed in zip(self._outputs, seeds, strict=True):
            add(index, seed)
        for index, node, arguments, wanted in self._reversed_steps:
            if (g := gradients[index]) is not None:
                args = [values[arg] for arg in arguments]
                assert node.operation.pullback
                parts = node.operation.pullback(wanted, g, values[index], *args, *node.detail)
                for position, part in zip(wanted, parts, strict=True):
                    if part is not None:
                        add(arguments[position], part)
                gradients[index] = None
        return gradients[: len(self.inputs)]

    @cached_property
    def _reversed_steps(self) -> list[tuple[int, Expr, tuple[int, ...], list[int]]]:
        """The steps that pass a gradient on, each with the arguments that it passes one to."""
        moving, steps = set(range(self._differentiated)), []
        for index, node, arguments in self._steps:
            wanted = [i for i, arg in enumerate(arguments) if arg in moving and node.args[i].real]
            if wanted and node.real:
                moving.add(index)
                steps.append((index, node, arguments, wanted))
        return steps[::-1]

    def _blocks(self, points: Array) -> list[Array]:
        blocks, column = [], 0
        for node in self.inputs:
            blocks.append(points[:, column : column + node.size].reshape(len(points), *node.shape))
            column += node.size
        return blocks

    @cached_property
    def _slots(self) -> dict[int, int]:
        """Let each step overwrite an array that nothing will read again."""
        last_use = dict.fromkeys(self._outputs, len(self.nodes))
        for index, node, arguments in reversed(self._steps):
            until = last_use[index] if node.has(Trait.VIEW) else index
            for arg in arguments:
                last_use[arg] = max(until, last_use.get(arg, 0))
        slots: dict[int, int] = {}
        expiring: dict[int, list[int]] = defaultdict(list)
        free: dict[Hashable, list[int]] = defaultdict(list)
        for index, node, _ in self._steps:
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
            if len(cache) >= (_KEPT_SIZES if count * max(self._sizes) < _MOST_ENTRIES else 1):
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
            key = node.operation, *(place[arg] for arg in node.args), *map(_key, node.detail)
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
    cost = node.operation.cost
    return cost(node) if callable(cost) else max(node.size, node.args[0].size) * cost
