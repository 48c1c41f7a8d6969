"""Split a log density into terms that each depend on one entry of an array, and tabulate them."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bfcompare.compiler.algebra import call, cast
from bfcompare.compiler.expression import (
    Expr,
    ancestry,
    apply,
    broadcast,
    concatenate,
    constant,
    flatten,
    pad,
    positions,
    sources,
    take,
)
from bfcompare.compiler.forms import distributed
from bfcompare.compiler.operations import Trait

#: For each entry of an expression, the first entry of the array that it depends on, and the last
#: one negated, along a leading axis. Both are infinite if there is none, so minima combine them.
Span = NDArray[Any]


class Entangled(Exception):
    """Some term depends on several entries."""


def tabulated(log_density: Expr, tried: Mapping[Expr, Expr]) -> Expr:
    """The part of a log density that belongs to each entry, with axes (trial, entry).

    The keys are arrays of one shape, which count as one. The values stand in for them, with a
    leading axis for the trials.
    """
    terms, entries = _separated(log_density, tried)
    table = for_each_trial(terms, tried)
    return apply("segment_sums", [table], np.flatnonzero(np.diff(entries, prepend=-1)))


def for_each_trial(output: Expr, tried: Mapping[Expr, Expr]) -> Expr:
    """With a leading axis, along which the values of `tried` stand in for its keys."""
    widened, trials = dict(tried), next(iter(tried.values())).shape[0]
    for node in ancestry([output]):
        if node not in widened and any(arg in widened for arg in node.args):
            widened[node] = _widened(node, widened, trials)
    return broadcast(widened.get(output, output), (trials, *output.shape))


def sole_entries(output: Expr, array: Expr) -> NDArray[np.int64]:
    """The one entry of the array that each entry of the output depends on."""
    first, last = _spans(output, [array])[output]
    if not (np.isfinite(first) & (first == -last)).all():
        raise Entangled
    return first.astype(np.int64)


def _widened(node: Expr, widened: Mapping[Expr, Expr], trials: int) -> Expr:
    """A node with a leading axis for the trials, from arguments of which some have one."""
    args = [widened.get(arg, arg) for arg in node.args]
    if node.elementwise:
        return call(node.op, *args)
    if node.op == "cast":
        return cast(args[0], node.probe.dtype)
    if node.moves:
        starts = np.arange(trials) * node.args[0].size
        return take(args[0], np.add.outer(starts, sources(node)))
    if node.has(Trait.REDUCTION):
        return apply(node.operation, args, tuple(axis + 1 for axis in node.detail[0]))
    if node.op == "concatenate":
        whole = [
            broadcast(new, (trials, *old.shape)) for new, old in zip(args, node.args, strict=True)
        ]
        return concatenate(whole, node.detail[0] + 1)
    if node.op == "gather" and node.args[0] not in widened:
        table, *indices = args
        indices = [pad(index, len(node.args[1].shape) + 1) for index in indices]
        if all(index.constant for index in indices):
            with suppress(IndexError):
                return take(table, positions(table)[*(index.value for index in indices)])
        return apply("gather", [table, *indices])
    raise Entangled


def _separated(log_density: Expr, arrays: Collection[Expr]) -> tuple[Expr, NDArray[np.int64]]:
    """Terms that sum to the log density, and the entry of the `arrays` that each depends on.

    The arrays have one shape, and count as one. A term that is free of them goes with entry 0.
    """
    spans = _spans(log_density, arrays)
    terms, owners = [], []

    def free(x: Expr) -> bool:
        return bool(np.isinf(spans[x]).all())

    def apart(x: Expr) -> bool:
        return bool((spans[x][0] >= -spans[x][1]).all())

    def keep(x: Expr, term: Expr) -> None:
        terms.append(flatten(term))
        owners.append(np.nan_to_num(np.broadcast_to(spans[x][0], term.shape), posinf=0).ravel())

    def require(valid: Expr) -> None:
        if apart(valid):
            keep(valid, call("where", cast(valid, np.dtype(bool)), 0.0, -np.inf))
        elif valid.op in ("bitwise_and", "all", "concatenate", "reshape"):
            for part in valid.args:
                require(part)
        else:
            raise Entangled

    def add(x: Expr, weight: Expr) -> None:
        """Keep the entries of ``weight * x``."""
        match x.op, x.args:
            case _ if apart(x):
                keep(x, call("multiply", x, weight))
            case "check", (a, valid):
                add(a, weight)
                require(valid)
            case "where", (valid, a, wall) if x.size == 1 and _is_wall(wall, weight):
                add(a, weight)
                require(valid)
            case _ if parts := distributed(x, weight, free):
                for part in parts:
                    add(*part)
            case _:
                raise Entangled

    add(log_density, constant(1.0))
    entries = np.concatenate(owners).astype(np.int64)
    order = np.argsort(entries, kind="stable")
    return take(concatenate(terms), order), entries[order]


def _is_wall(x: Expr, weight: Expr) -> bool:
    return x.constant and weight.positive and x.value.item() == -np.inf


def _spans(output: Expr, arrays: Collection[Expr]) -> dict[Expr, Span]:
    spans: dict[Expr, Span] = {}
    for node in ancestry([output]):
        if node in arrays:
            found = np.array([positions(node), -positions(node)], dtype=float)
        else:
            found = _span(node, [spans[arg] for arg in node.args])
        spans[node] = np.broadcast_to(found, (2, *node.shape))
    return spans


def _span(node: Expr, args: list[Span]) -> Span:
    """The leading axis passes for the particle axis, so that moves can be run as they are."""
    overall = [span.reshape(2, -1).min(axis=1, initial=np.inf) for span in args]
    everything = reduce(np.minimum, overall, np.full(2, np.inf))
    if everything[0] < -everything[1]:
        if node.elementwise or node.op == "cast":
            return reduce(np.minimum, args)
        if node.moves or node.op == "concatenate":
            return node.operation.kernel(*args, *node.detail)
        if node.has(Trait.REDUCTION):
            return args[0].min(axis=node.detail[0])
        if node.op == "gather" and np.isinf(overall[0]).all():
            picked = reduce(np.minimum, args[1:])
            return picked.reshape(*picked.shape, *[1] * (1 + len(node.shape) - picked.ndim))
    return everything.reshape(2, *[1] * len(node.shape))
