"""Translate a PyTensor graph for one particle into expressions for many."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce, singledispatch
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomGeneratorType
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogSumExp
from pytensor.tensor.type import TensorType

from bfcompare.target.batch import expression as ex
from bfcompare.target.batch import foreign, kernels, matrices
from bfcompare.target.batch.algebra import call, cast, check, kernel_named
from bfcompare.target.batch.expression import Expr, apply, constant, widest
from bfcompare.target.batch.program import RANDOM
from bfcompare.target.batch.sums import total

type Var = Variable[Any, Any]

#: A loop with more steps than this is compiled instead of unrolled.
MAX_UNROLLED_STEPS = 3000


class Untraceable(Exception):
    """The graph has no batched form, as when an array's shape depends on a parameter."""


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
            if any(arg in varying or _varies(tracer.known[arg]) for arg in node.inputs):
                varying.update(node.outputs)
                steps.append(node)
        fixed = {v: x for v, x in tracer.known.items() if v not in varying or x is RANDOM}
        self._plan = fixed, steps
        return results


def _record(node: Apply[Any], known: dict[Var, Any]) -> None:
    """Translate a node whose inputs are known."""
    results = _translate(node.op, node, *[known[arg] for arg in node.inputs])
    results = results if isinstance(results, list) else [results]
    for result, value in zip(node.outputs, results, strict=True):
        if isinstance(value, Expr) and len(value.shape) != getattr(result, "ndim", 0):
            raise Untraceable
        known.setdefault(result, value)


def _leaf(variable: Var) -> Any:
    if not isinstance(variable, Constant | SharedVariable):
        raise ValueError(f"{variable} has no value")
    data = variable.data if isinstance(variable, Constant) else variable.get_value()
    return _wrap(data, variable)


def _wrap(value: Any, variable: Var) -> Any:
    """Arrays become constants. Sparse matrices, slices and None stay as they are."""
    return constant(value) if type(variable.type) in (TensorType, ps.ScalarType) else value


def _varies(x: Any) -> bool:
    return isinstance(x, Expr) and not x.constant


def _integers(*args: Expr) -> tuple[int, ...]:
    if any(map(_varies, args)):
        raise Untraceable
    return tuple(int(entry) for arg in args for entry in arg.value.flat)


@singledispatch
def _translate(op: Any, node: Apply[Any], *args: Any) -> Any:
    def run(values: list[Any]) -> list[Any]:
        typed = zip(values, node.inputs, strict=True)
        values = [
            v.astype(i.dtype, copy=False) if isinstance(v, np.ndarray) else v for v, i in typed
        ]
        return foreign.perform(node, values)

    varying = [arg for arg in args if _varies(arg)]
    if not varying:
        return list(map(_wrap, run([foreign.plain(arg) for arg in args]), node.outputs))
    sized_by_value = isinstance(op, basic.Nonzero | basic.ARange | extra_ops.Unique) or (
        type(op).__module__.startswith("pytensor.tensor")
        and any(arg.probe.dtype.kind != "f" for arg in varying)
    )
    if sized_by_value or any(type(out.type) is not TensorType for out in node.outputs):
        raise Untraceable
    return foreign.each_particle(run, list(args))


_generic: Callable[..., Any] = _translate.dispatch(object)


@cache
def _numpy_name(scalar_op: Any) -> str:
    spec = getattr(scalar_op, "nfunc_spec", None)
    name = spec[0].rpartition(".")[2] if spec else scalar_op.__name__.lower()
    return {"expit": "sigmoid", "around": "rint"}.get(name, name)


@_translate.register
def _(op: Elemwise, node: Apply[Any], *args: Expr) -> Any:
    scalar, dtype = op.scalar_op, widest(node.outputs[0].type.dtype)
    name = _numpy_name(scalar.__class__)
    if name == "where":
        condition = cast(args[0], np.dtype(bool))
        return call("where", condition, cast(args[1], dtype), cast(args[2], dtype))
    if name == "second":
        return ex.broadcast(args[1], np.broadcast_shapes(args[0].shape, args[1].shape))
    if dtype.kind == "b" and name != "cast":
        name = {"multiply": "bitwise_and", "add": "bitwise_or"}.get(name, name)
    elif dtype.kind == "f" or name == "cast":
        args = tuple(cast(arg, dtype) for arg in args)
    else:
        args = tuple(cast(arg, dtype) if arg.probe.dtype == bool else arg for arg in args)
    if name in ("cast", "identity"):
        return args[0]
    if name == "clip":
        x, low, high = args  # not minimum(maximum()): PyMC passes x itself for a missing bound
        return call("where", call("less", x, low), low, call("minimum", x, high))
    if name in ("add", "multiply", "bitwise_and", "bitwise_or"):
        return reduce(lambda a, b: call(name, a, b), args)
    if kernel_named(name):
        return call(name, *args)
    if len(node.outputs) > 1:
        raise Untraceable
    return apply(name, np.vectorize(scalar.impl, otypes=[dtype]), args)


@_translate.register
def _(op: DimShuffle, node: Apply[Any], x: Expr) -> Expr:
    kept = [axis for axis in op.new_order if axis != "x"]
    shape = tuple(1 if axis == "x" else x.shape[axis] for axis in op.new_order)
    return ex.reshape(ex.transpose(x, [*kept, *op.drop]), shape)


@_translate.register
def _(op: CAReduce, node: Apply[Any], x: Expr) -> Any:
    name = type(op).__name__.lower()
    if name not in ("sum", "prod", "all", "any", "max", "min"):
        return _generic(op, node, x)
    axes = [axis for axis in range(len(x.shape)) if op.axis is None or axis in op.axis]
    return _reduced(name, cast(x, widest(node.outputs[0].dtype)), tuple(axes))


def _reduced(name: str, x: Expr, axes: tuple[int, ...]) -> Expr:
    shape = tuple(length for axis, length in enumerate(x.shape) if axis not in axes)
    if all(x.shape[axis] == 1 for axis in axes):
        return ex.reshape(x, shape)
    if name == "sum" and not shape and x.probe.dtype.kind == "f" and not x.positive:
        return total(x)
    if name == "all" and not shape and x.op in ("concatenate", "broadcast"):
        parts = (_reduced(name, part, tuple(range(len(part.shape)))) for part in x.args)
        return reduce(lambda a, b: call("bitwise_and", a, b), parts)
    # Reduce each row once, not each copy of it.
    if x.op == "take" and x.size > (source := x.args[0]).size:
        picked, width = ex.sources(x), x.shape[-1]
        if name in ("all", "any") and not shape:
            return _reduced(name, ex.take(source, np.unique(picked)), (0,))
        whole_rows = (
            source.shape[-1:] == (width,)
            and (picked == picked[..., :1] // width * width + np.arange(width)).all()
        )
        if whole_rows and axes == (len(shape),):
            return ex.take(
                _reduced(name, source, (len(source.shape) - 1,)), picked[..., 0] // width
            )
    batch_axes = tuple(axis + 1 for axis in axes)
    positive = x.positive and x.size > 0
    kernel = getattr(np.ndarray, name)
    return apply(name, kernel, [x], batch_axes, finite=x.finite, positive=positive)


@_translate.register
def _(op: LogSumExp, node: Apply[Any], x: Expr) -> Expr:
    axes = tuple(axis % len(x.shape) + 1 for axis in op.axis)
    return apply("logsumexp", kernels.logsumexp, [x], axes, finite=x.finite)


@_translate.register
def _(op: extra_ops.CumOp, node: Apply[Any], x: Expr) -> Expr:
    name = "cumsum" if op.mode == "add" else "cumprod"
    return apply(name, getattr(np, name), [x], op.axis + 1, finite=x.finite, positive=x.positive)


@_translate.register
def _(op: CheckParameterValue, node: Apply[Any], x: Expr, *conditions: Expr) -> Expr:
    valid = reduce(lambda a, b: call("bitwise_and", a, b), conditions)
    return check(x, valid, op.msg)


@_translate.register
def _(op: CheckAndRaise, node: Apply[Any], x: Expr, *conditions: Expr) -> Expr:
    for condition in conditions:
        if _varies(condition):  # one particle must not stop the rest
            x = call("where", cast(condition, np.dtype(bool)), x, np.nan)
        elif not condition.value:
            raise op.exc_type(op.msg)
    return x


@_translate.register(ViewOp | SpecifyShape | basic.ScalarFromTensor | basic.TensorFromScalar)
def _(op: Any, node: Apply[Any], x: Expr, *_shape: Any) -> Expr:
    return x


@_translate.register
def _(op: IfElse, node: Apply[Any], condition: Expr, *branches: Expr) -> list[Expr]:
    pairs = zip(branches[: op.n_outs], branches[op.n_outs :], strict=True)
    if condition.constant:
        return [yes if condition.value else no for yes, no in pairs]
    return [call("where", cast(condition, np.dtype(bool)), *pair) for pair in pairs]


@_translate.register(Shape | Shape_i)
def _(op: Any, node: Apply[Any], x: Any) -> Expr:
    return constant(np.array(x.shape, dtype=int)[getattr(op, "i", slice(None))])


@_translate.register
def _(op: basic.Alloc, node: Apply[Any], x: Expr, *shape: Expr) -> Expr:
    return ex.broadcast(x, _integers(*shape))


@_translate.register
def _(op: basic.AllocEmpty, node: Apply[Any], *shape: Expr) -> Expr:
    return constant(np.zeros(_integers(*shape), op.dtype))


@_translate.register(Reshape | JoinDims | SplitDims)
def _(op: Any, node: Apply[Any], x: Expr, *shape: Expr) -> Expr:
    _integers(*shape)
    return ex.reshape(x, foreign.perform(node, [x.value, *(s.value for s in shape)])[0].shape)


@_translate.register(basic.Join | basic.MakeVector)
def _(op: Any, node: Apply[Any], *parts: Expr) -> Any:
    dtype = widest(node.outputs[0].dtype)
    if not parts:
        return _generic(op, node)
    return ex.concatenate([ex.pad(cast(p, dtype), 1) for p in parts], getattr(op, "axis", 0))


@_translate.register(
    subtensor.Subtensor
    | subtensor.AdvancedSubtensor
    | basic.ExtractDiag
    | basic.Split
    | extra_ops.Repeat
)
def _(op: Any, node: Apply[Any], x: Expr, *indices: Any) -> Any:
    if any(map(_varies, indices)):
        plain_indices = getattr(op, "idx_list", None) == tuple(range(len(indices)))
        if not plain_indices or any(i.probe.dtype == bool for i in indices):
            raise Untraceable
        ndim = max(len(index.shape) for index in indices)
        args = [x, *(ex.pad(index, ndim) for index in indices)]
        return apply("gather", kernels.gather, args)
    if x.constant:
        return _generic(op, node, x, *indices)
    # These only pick entries, so running them on the positions shows which.
    picked = foreign.perform(node, [ex.positions(x), *map(foreign.plain, indices)])
    return [ex.take(x, np.asarray(index)) for index in picked]


@_translate.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _(op: Any, node: Apply[Any], x: Expr, y: Expr, *indices: Any) -> Any:
    if any(map(_varies, indices)):
        raise Untraceable
    key = subtensor.unflatten_index_variables([foreign.plain(i) for i in indices], op.idx_list)
    written = np.asarray(ex.positions(x)[tuple(key)])
    y = ex.flatten(ex.broadcast(cast(y, x.probe.dtype), written.shape))
    if not op.set_instead_of_inc:
        return call("add", x, apply("scatter", kernels.scatter, [y], written.ravel(), x.shape))
    index = ex.positions(x)
    index.flat[written.ravel()] = x.size + np.arange(y.size)
    return ex.take(ex.concatenate([ex.flatten(x), y]), index)


@_translate.register(Dot | Cholesky | SolveTriangular | Blockwise)
def _(op: Any, node: Apply[Any], *args: Expr) -> Any:
    core = getattr(op, "core_op", op)
    if isinstance(core, Dot):
        return matrices.product(*(cast(x, widest(node.outputs[0].dtype)) for x in args))
    if isinstance(core, Cholesky) and core.lower:
        return apply("cholesky", kernels.cholesky, [cast(args[0], np.dtype(float))])
    if isinstance(core, SolveTriangular) and not core.unit_diagonal:
        return matrices.solve_triangular(*args, lower=core.lower, b_ndim=core.b_ndim)
    return _generic(op, node, *args)


@_translate.register
def _(op: OpFromGraph, node: Apply[Any], *args: Any) -> list[Any]:
    return Template(op.inner_inputs, op.inner_outputs)(args)


@_translate.register
def _(op: RandomVariable, node: Apply[Any], rng: Expr, size: Any, *parameters: Expr) -> list[Expr]:
    if _varies(size):
        raise Untraceable
    try:
        return [RANDOM, foreign.draw(op, size, parameters)]
    except (NotImplementedError, TypeError, AttributeError) as error:  # it has no batched sampler
        raise Untraceable from error


@_translate.register
def _(op: Scan, node: Apply[Any], *args: Any) -> list[Any]:
    """Unroll the loop. Each recurrent output starts with its initial values."""
    info, (steps,) = op.info, _integers(args[0])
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
