"""The batched form of each PyTensor operation. Any other runs a particle at a time."""

from collections.abc import Callable
from functools import cache, reduce, singledispatch
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import ViewOp
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import Det
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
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


class Untraceable(Exception):
    """The graph has no batched form, as when an array's shape depends on a parameter."""


def wrapped(value: Any, variable: Var) -> Any:
    """Arrays become constants. Sparse matrices, slices and None stay as they are."""
    return constant(value) if type(variable.type) in (TensorType, ps.ScalarType) else value


def varies(x: Any) -> bool:
    return isinstance(x, Expr) and not x.constant


def integers(*args: Expr) -> tuple[int, ...]:
    if any(map(varies, args)):
        raise Untraceable
    return tuple(int(entry) for arg in args for entry in arg.value.flat)


@singledispatch
def translate(op: Any, node: Apply[Any], *args: Any) -> Any:
    def run(values: list[Any]) -> list[Any]:
        typed = zip(values, node.inputs, strict=True)
        values = [
            v.astype(i.dtype, copy=False) if isinstance(v, np.ndarray) else v for v, i in typed
        ]
        return foreign.perform(node, values)

    varying = [arg for arg in args if varies(arg)]
    if not varying:
        return list(map(wrapped, run([foreign.plain(arg) for arg in args]), node.outputs))
    sized_by_value = isinstance(op, basic.Nonzero | basic.ARange | extra_ops.Unique) or (
        type(op).__module__.startswith("pytensor.tensor")
        and any(arg.probe.dtype.kind != "f" for arg in varying)
    )
    if sized_by_value or any(type(out.type) is not TensorType for out in node.outputs):
        raise Untraceable
    return foreign.each_particle(run, list(args))


_generic: Callable[..., Any] = translate.dispatch(object)


@cache
def _numpy_name(scalar_op: Any) -> str:
    spec = getattr(scalar_op, "nfunc_spec", None)
    name = spec[0].rpartition(".")[2] if spec else scalar_op.__name__.lower()
    return {"expit": "sigmoid", "around": "rint"}.get(name, name)


@translate.register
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


@translate.register
def _(op: DimShuffle, node: Apply[Any], x: Expr) -> Expr:
    kept = [axis for axis in op.new_order if axis != "x"]
    shape = tuple(1 if axis == "x" else x.shape[axis] for axis in op.new_order)
    return ex.reshape(ex.transpose(x, [*kept, *op.drop]), shape)


@translate.register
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


@translate.register
def _(op: LogSumExp, node: Apply[Any], x: Expr) -> Expr:
    axes = tuple(axis % len(x.shape) + 1 for axis in op.axis)
    return apply("logsumexp", kernels.logsumexp, [x], axes, finite=x.finite)


@translate.register
def _(op: extra_ops.CumOp, node: Apply[Any], x: Expr) -> Expr:
    name = "cumsum" if op.mode == "add" else "cumprod"
    return apply(name, getattr(np, name), [x], op.axis + 1, finite=x.finite, positive=x.positive)


@translate.register
def _(op: CheckParameterValue, node: Apply[Any], x: Expr, *conditions: Expr) -> Expr:
    valid = reduce(lambda a, b: call("bitwise_and", a, b), conditions)
    return check(x, valid, op.msg)


@translate.register
def _(op: CheckAndRaise, node: Apply[Any], x: Expr, *conditions: Expr) -> Expr:
    for condition in conditions:
        if varies(condition):  # one particle must not stop the rest
            x = call("where", cast(condition, np.dtype(bool)), x, np.nan)
        elif not condition.value:
            raise op.exc_type(op.msg)
    return x


@translate.register(ViewOp | SpecifyShape | basic.ScalarFromTensor | basic.TensorFromScalar)
def _(op: Any, node: Apply[Any], x: Expr, *_shape: Any) -> Expr:
    return x


@translate.register
def _(op: IfElse, node: Apply[Any], condition: Expr, *branches: Expr) -> list[Expr]:
    pairs = zip(branches[: op.n_outs], branches[op.n_outs :], strict=True)
    if condition.constant:
        return [yes if condition.value else no for yes, no in pairs]
    return [call("where", cast(condition, np.dtype(bool)), *pair) for pair in pairs]


@translate.register(Shape | Shape_i)
def _(op: Any, node: Apply[Any], x: Any) -> Expr:
    return constant(np.array(x.shape, dtype=int)[getattr(op, "i", slice(None))])


@translate.register
def _(op: basic.Alloc, node: Apply[Any], x: Expr, *shape: Expr) -> Expr:
    return ex.broadcast(x, integers(*shape))


@translate.register
def _(op: basic.AllocEmpty, node: Apply[Any], *shape: Expr) -> Expr:
    return constant(np.zeros(integers(*shape), op.dtype))


@translate.register(Reshape | JoinDims | SplitDims)
def _(op: Any, node: Apply[Any], x: Expr, *shape: Expr) -> Expr:
    integers(*shape)
    return ex.reshape(x, foreign.perform(node, [x.value, *(s.value for s in shape)])[0].shape)


@translate.register(basic.Join | basic.MakeVector)
def _(op: Any, node: Apply[Any], *parts: Expr) -> Any:
    dtype = widest(node.outputs[0].dtype)
    if not parts:
        return _generic(op, node)
    return ex.concatenate([ex.pad(cast(p, dtype), 1) for p in parts], getattr(op, "axis", 0))


@translate.register(
    subtensor.Subtensor
    | subtensor.AdvancedSubtensor
    | basic.ExtractDiag
    | basic.Split
    | extra_ops.Repeat
)
def _(op: Any, node: Apply[Any], x: Expr, *indices: Any) -> Any:
    if any(map(varies, indices)):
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


@translate.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _(op: Any, node: Apply[Any], x: Expr, y: Expr, *indices: Any) -> Any:
    if any(map(varies, indices)):
        raise Untraceable
    key = subtensor.unflatten_index_variables([foreign.plain(i) for i in indices], op.idx_list)
    written = np.asarray(ex.positions(x)[tuple(key)])
    y = ex.flatten(ex.broadcast(cast(y, x.probe.dtype), written.shape))
    if not op.set_instead_of_inc:
        return call("add", x, apply("scatter", kernels.scatter, [y], written.ravel(), x.shape))
    index = ex.positions(x)
    index.flat[written.ravel()] = x.size + np.arange(y.size)
    return ex.take(ex.concatenate([ex.flatten(x), y]), index)


@translate.register(Dot | Cholesky | SolveTriangular | Solve | MatrixInverse | Det | Blockwise)
def _(op: Any, node: Apply[Any], *args: Expr) -> Any:
    core = getattr(op, "core_op", op)
    if isinstance(core, Dot):
        return matrices.product(*(cast(x, widest(node.outputs[0].dtype)) for x in args))
    if isinstance(core, Cholesky) and core.lower:
        return apply("cholesky", kernels.cholesky, [cast(args[0], np.dtype(float))])
    if isinstance(core, SolveTriangular) and not core.unit_diagonal:
        return matrices.solve_triangular(*args, lower=core.lower, b_ndim=core.b_ndim)
    if isinstance(core, Det):
        return apply("det", np.linalg.det, args)
    if isinstance(core, MatrixInverse):
        return apply("inverse", kernels.inverse, args)
    if isinstance(core, Solve) and core.assume_a == "gen":
        return matrices.solve(*args, b_ndim=core.b_ndim)
    return _generic(op, node, *args)


@translate.register
def _(op: RandomVariable, node: Apply[Any], rng: Expr, size: Any, *parameters: Expr) -> list[Expr]:
    if varies(size):
        raise Untraceable
    try:
        return [RANDOM, foreign.draw(op, size, parameters)]
    except (NotImplementedError, TypeError, AttributeError) as error:  # it has no batched sampler
        raise Untraceable from error
