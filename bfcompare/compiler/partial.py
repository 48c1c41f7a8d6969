"""Evaluate an expression many times while only some of its inputs change."""

from collections.abc import Iterator, Sequence

import numpy as np

from bfcompare.compiler.expression import Expr
from bfcompare.compiler.forms import cut_at, fixed_parts
from bfcompare.compiler.kernels import Array
from bfcompare.compiler.program import Program


class Partial:
    """A function of `inputs`, given the parts of it that depend on the `others` alone.

    Tables have a column for each particle. One particle of the others may serve for them all.
    """

    def __init__(self, output: Expr, inputs: Sequence[Expr], others: Sequence[Expr]) -> None:
        parts = fixed_parts([output], inputs)
        outputs, stand_ins = cut_at([output], parts)
        self._given, self._inputs = Program(parts, others), inputs
        self.program, self.given_cost = Program(outputs, inputs, stand_ins), self._given.cost

    def given(self, others: Array) -> list[Array]:
        return [part.astype(float, copy=False) for part in self._given(others.T)]

    def __call__(self, points: Array, given: Sequence[Array]) -> Array:
        """The output, with the particle's axis last."""
        result = np.empty((points.shape[1], *self.program.outputs[0].shape))
        for columns, blocks in self._chunks(points, given, self.program.chunk):
            (result[columns],) = self.program.on_arrays(blocks)
        return result.T

    def with_gradient(self, points: Array, given: Sequence[Array]) -> tuple[Array, Array]:
        """For a scalar output."""
        program, heights, gradient = (
            self.program,
            np.empty(points.shape[1]),
            np.zeros(points.shape[::-1]),
        )
        for columns, blocks in self._chunks(points, given, program.gradient_chunk):
            values = program.forward(blocks)
            (heights[columns],) = program.outputs_in(values)
            parts = program.backward(values, [np.ones(len(blocks[0]))])
            for block, part in zip(self._blocks(gradient[columns]), parts, strict=False):
                if part is not None:
                    block[...] = part
        return heights, gradient.T

    def _chunks(
        self, points: Array, given: Sequence[Array], size: int
    ) -> Iterator[tuple[slice, list[Array]]]:
        for start in range(0, points.shape[1], size):
            columns = slice(start, start + size)
            rows = np.ascontiguousarray(points.T[columns])
            own = (
                x[columns] if len(x) > 1 else np.broadcast_to(x, (len(rows), *x.shape[1:]))
                for x in given
            )
            yield columns, [*self._blocks(rows), *own]

    def _blocks(self, rows: Array) -> list[Array]:
        ends = np.cumsum([x.size for x in self._inputs])
        pairs = zip(self._inputs, ends, strict=True)
        return [rows[:, end - x.size : end].reshape(len(rows), *x.shape) for x, end in pairs]
