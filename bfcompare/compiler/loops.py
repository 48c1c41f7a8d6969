"""A recurrence as one node, which runs one batched body a step, so its time is linear in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bfcompare.compiler.algebra import cast, substitution
from bfcompare.compiler.expression import (
    RANDOM,
    Expr,
    ancestry,
    apply,
    broadcast,
    items,
    positions,
    take,
)
from bfcompare.compiler.forms import cut_at, degrees, fixed_parts
from bfcompare.compiler.kernels import Array
from bfcompare.compiler.operations import INPUT, Trait, operation
from bfcompare.compiler.program import Program
from bfcompare.compiler.separation import for_each_trial

#: From the current row of each sequence, and the lagged rows of each series, to the series' next.
type Body = Callable[[list[Expr], list[Expr]], list[Expr]]


def loop(
    body: Body,
    steps: int,
    sequences: Sequence[Expr],
    starts: Sequence[Expr],
    lags: Sequence[Sequence[int]],
) -> list[Expr]:
    """The series that a body makes. Each of the first few begins with the rows of its start.

    `lags` are those series' negative lags. Any further outputs of the body are only collected.
    """
    # What is known of the starts holds throughout if the body keeps it, so assume it and see.
    ranges = [(start.finite, start.positive) for start in starts]
    while True:
        now = [_row_of(x, x.finite, x.positive) for x in sequences]
        past = [_row_of(x, *r) for x, r, own in zip(starts, ranges, lags, strict=True) for _ in own]
        outputs = body(now, past)
        kept = [
            (f and x.finite, p and x.positive) for (f, p), x in zip(ranges, outputs, strict=False)
        ]
        if kept == ranges:
            break
        ranges = kept

    for index, start in enumerate(starts):
        outputs[index] = broadcast(cast(outputs[index], start.probe.dtype), start.shape[1:])
    # Whatever is the same at every step is computed once, outside.
    invariants = fixed_parts(outputs, [*now, *past, RANDOM])
    outputs, stand_ins = cut_at(outputs, invariants)
    inputs = [*now, *past, *stand_ins]
    recurrence = _Recurrence(Program(outputs, inputs), outputs, steps, len(now), lags)
    node = operation(
        "loop",
        recurrence.forward,
        recurrence.backward if recurrence.body.differentiable else None,
        lambda _: steps * (recurrence.body.cost + sum(x.size for x in outputs)),
        Trait.FOREIGN * recurrence.body.foreign,
        degree=recurrence.degree,
        ahead=recurrence.ahead if len(starts) == 1 else None,
        calls=steps * (recurrence.body.calls + len(outputs)),
    )
    args = [*sequences, *starts, *(cast(x, float) for x in invariants)]
    joined = apply(node, [*args, RANDOM] if RANDOM in ancestry(outputs) else args)
    examples = [np.empty(s, x.probe.dtype) for s, x in zip(recurrence.shapes, outputs, strict=True)]
    series = items(joined, examples)
    ranges += [(x.finite, x.positive) for x in outputs[len(starts) :]]
    for one, known in zip(series, ranges, strict=True):
        if not one.constant:
            one.finite, one.positive = known
    return series


def _row_of(x: Expr, finite: bool, positive: bool) -> Expr:
    return Expr(INPUT, x.probe[:, 0], finite=finite, positive=positive)


@dataclass(frozen=True)
class _Recurrence:
    """The kernels of a loop, whose arguments are the sequences, the starts and the invariants."""

    body: Program
    outputs: list[Expr]
    steps: int
    sequences: int
    lags: Sequence[Sequence[int]]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(d + self.steps, *x.shape) for d, x in zip(self._depths, self.outputs, strict=True)]

    def forward(self, *args: Array) -> Array:
        generators = args[-1] if args and args[-1].dtype == object else None
        count = max(map(len, args), default=1)
        # Particles lie side by side, so that a step reads and writes whole runs of memory.
        joined = np.empty((sum(np.prod(shape, dtype=int) for shape in self.shapes), count)).T
        series = self._by_step(joined)
        for rows, start in zip(series[: len(self.lags)], args[self.sequences :], strict=False):
            rows[: start.shape[1]] = start.swapaxes(0, 1)
        written = [rows[depth:] for rows, depth in zip(series, self._depths, strict=True)]
        read, body = self._reader(args, series), self.body
        for step in range(self.steps):
            outputs = body.outputs_in(body.forward(read(step), generators))
            for rows, output in zip(written, outputs, strict=True):
                rows[step] = output
        return joined

    def backward(self, wanted: Sequence[int], g: Array, y: Array, *args: Array) -> list[Array]:
        read, owed = self._reader(args, self._by_step(y)), self._by_step(np.array(g, order="F"))
        totals = {index: np.zeros((len(g), *args[index].shape[1:])) for index in wanted}
        first_invariant = self.sequences + len(self.lags)
        for step in reversed(range(self.steps)):
            seeds = [rows[depth + step] for rows, depth in zip(owed, self._depths, strict=True)]
            parts = iter(self.body.backward(self.body.forward(read(step)), seeds))
            for index, part in zip(range(self.sequences), parts, strict=False):
                if part is not None and index in totals:
                    totals[index][:, step] = part
            for (series, row), part in zip(self._taps, parts, strict=False):
                if part is not None:
                    owed[series][row + step] += part
            for index, part in enumerate(parts, first_invariant):
                if part is not None and index in totals:
                    totals[index] += part
        for series, depth in enumerate(self._depths[: len(self.lags)]):
            totals[self.sequences + series] = owed[series][:depth].swapaxes(0, 1)
        return [totals[index] for index in wanted]

    def ahead(self, args: Sequence[Expr], series: Expr) -> tuple[Expr, Expr]:
        """The start, and every step's result at once if those before it had given this series."""
        (depth, *_), inputs = self._depths, self.body.inputs
        past = [
            take(series, positions(series)[depth + lag :][: self.steps]) for lag in self.lags[0]
        ]
        stepwise = [*args[: self.sequences], *past]
        fixed = dict(zip(inputs[len(stepwise) :], args[self.sequences + 1 :], strict=False))
        return args[self.sequences], for_each_trial(
            substitution(fixed)(self.outputs[0]), dict(zip(inputs, stepwise, strict=False))
        )

    def degree(self, of_args: Sequence[int]) -> int:
        """A body that is linear in its state makes a loop that is linear too."""
        if max(of_args) > 1:
            return max(of_args)
        states = [1] * len(self._taps)
        given = [*of_args[: self.sequences], *states, *of_args[self.sequences + len(self.lags) :]]
        inputs = [x for x, degree in zip(self.body.inputs, given, strict=False) if degree]
        return max(1, *(degrees(output, inputs)[output] for output in self.outputs))

    @property
    def _depths(self) -> list[int]:
        """How many rows each series has before the first step."""
        return [-min(own) for own in self.lags] + [0] * (len(self.outputs) - len(self.lags))

    @property
    def _taps(self) -> list[tuple[int, int]]:
        """The series and the row that each lagged input reads at the first step."""
        return [(i, lag - min(own)) for i, own in enumerate(self.lags) for lag in own]

    def _by_step(self, joined: Array) -> list[Array]:
        """Views of each series, with axes (step, particle, ...)."""
        parts = np.split(joined.T, np.cumsum([np.prod(s, dtype=int) for s in self.shapes]))
        return [
            np.moveaxis(part.reshape(*shape, len(joined)), -1, 1)
            for part, shape in zip(parts, self.shapes, strict=False)
        ]

    def _reader(self, args: Sequence[Array], series: list[Array]) -> Callable[[int], list[Any]]:
        """A function from a step to the body's inputs."""
        tables = [x.swapaxes(0, 1) for x in args[: self.sequences]]
        tables += [series[index][row:] for index, row in self._taps]
        invariants = [x for x in args[self.sequences + len(self.lags) :] if x.dtype != object]
        typed = [(t, x.probe.dtype) for t, x in zip(tables, self.body.inputs, strict=False)]
        return lambda step: [t[step].astype(dtype, copy=False) for t, dtype in typed] + invariants
