"""Translate a PyTensor graph for one particle into expressions for many."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.type import RandomGeneratorType
from pytensor.tensor.shape import Shape

from bfcompare.target.batch import expression as ex
from bfcompare.target.batch import foreign
from bfcompare.target.batch.expression import Expr, constant
from bfcompare.target.batch.operations import Untraceable, Var, integers, translate, varies, wrapped
from bfcompare.target.batch.program import RANDOM

#: A loop with more steps than this is compiled instead of unrolled.
MAX_UNROLLED_STEPS = 3000


class Tracer:
    """Translates variables, given what some of their ancestors stand for."""

    def __init__(self, bound: Mapping[Var, Any] | None = None) -> None:
        self._bound = dict(bound or {})
        self.known = dict(self._bound)
        #: The nodes that have been translated, in order.
        self.steps: list[Apply[Any]] = []

    def bind(self, variable: Var, value: Expr) -> None:
        self._bound[variable] = self.known[variable] = value

    def __call__(self, output: Var) -> Any:
        """The batched form if there is one, or else a compiled one."""
        try:
            return self.batched(output)
        except Untraceable:
            used = [v for v in ancestors([output], blockers=self._bound) if v in self._bound]
            fresh = {variable: variable.type() for variable in used}
            inputs = {fresh[variable]: self._bound[variable] for variable in used}
            self.known[output] = foreign.compiled(clone_replace(output, fresh), inputs)
            return self.known[output]

    def batched(self, output: Var) -> Any:
        known, stack = self.known, [output]
        while stack:
            variable = stack.pop()
            node = variable.owner
            if variable in known:
                continue
            if type(variable.type) is RandomGeneratorType:
                known[variable] = RANDOM
            elif node is None:
                known[variable] = _leaf(variable)
            elif type(node.op) is Shape and None not in node.inputs[0].type.shape:
                known[variable] = constant(np.array(node.inputs[0].type.shape, dtype=int))
            elif waiting := [arg for arg in node.inputs if arg not in known]:
                stack += [variable, *waiting]
            else:
                _record(node, known)
                self.steps.append(node)
        return known[output]


class Template:
    """A graph that is translated many times, with different arguments in place of its inputs."""

    def __init__(self, inputs: Sequence[Var], outputs: Sequence[Var]) -> None:
        self._inputs, self._outputs = inputs, outputs
        #: The values that no input reaches, and the steps that give the rest.
        self._plan: tuple[dict[Var, Any], list[Apply[Any]]] | None = None

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        given = dict(zip(self._inputs, args, strict=True))
        if self._plan is None:
            return self._first_time(Tracer(given))
        fixed, steps = self._plan
        known = fixed | given
        for node in steps:
            _record(node, known)
        return [known[output] for output in self._outputs]

    def _first_time(self, tracer: Tracer) -> list[Any]:
        results = [tracer.batched(output) for output in self._outputs]
        varying, steps = set(self._inputs), []
        for node in tracer.steps:
            if any(arg in varying or varies(tracer.known[arg]) for arg in node.inputs):
                varying.update(node.outputs)
                steps.append(node)
        fixed = {v: x for v, x in tracer.known.items() if v not in varying or x is RANDOM}
        self._plan = fixed, steps
        return results


def _record(node: Apply[Any], known: dict[Var, Any]) -> None:
    """Translate a node whose inputs are known."""
    results = translate(node.op, node, *[known[arg] for arg in node.inputs])
    results = results if isinstance(results, list) else [results]
    for result, value in zip(node.outputs, results, strict=True):
        if isinstance(value, Expr) and len(value.shape) != getattr(result, "ndim", 0):
            raise Untraceable
        known.setdefault(result, value)


def _leaf(variable: Var) -> Any:
    if not isinstance(variable, Constant | SharedVariable):
        raise ValueError(f"{variable} has no value")
    data = variable.data if isinstance(variable, Constant) else variable.get_value()
    return wrapped(data, variable)


@translate.register
def _(op: OpFromGraph, node: Apply[Any], *args: Any) -> list[Any]:
    return Template(op.inner_inputs, op.inner_outputs)(args)


@translate.register
def _(op: Scan, node: Apply[Any], *args: Any) -> list[Any]:
    """Unroll the loop. Each recurrent output starts with its initial values."""
    info, (steps,) = op.info, integers(args[0])
    if info.as_while or info.n_mit_mot or not 0 < steps <= MAX_UNROLLED_STEPS:
        raise Untraceable

    def row(x: Expr, index: int) -> Expr:
        return constant(x.value[index]) if x.constant else ex.take(x, ex.positions(x)[index, ...])

    starts = [*op.outer_mitsot(args), *op.outer_sitsot(args)]
    lags = info.tap_array
    series = [[row(x, i) for i in range(-min(lag))] for x, lag in zip(starts, lags, strict=True)]
    series += [[] for _ in range(info.n_nit_sot)]
    carried = list(op.outer_untraced_sit_sot(args))
    body = Template(op.inner_inputs, op.inner_outputs)
    for step in range(steps):
        now = [row(x, step) for x in op.outer_seqs(args)]
        past = [values[i] for values, lag in zip(series, lags, strict=False) for i in lag]
        inputs = [*now, *past, *carried, *op.outer_non_seqs(args)]
        outputs = body(inputs)
        for values, output in zip(series, outputs, strict=False):
            values.append(output)
        carried = outputs[len(series) :]
    stacked = [[ex.reshape(x, (1, *x.shape)) for x in values] for values in series]
    return [*map(ex.concatenate, stacked), *carried]
