"""Compute only once the entries of an expression that are the same function of the parameters.

In a designed experiment, thousands of rows may share a few cells and outcomes, and counts take a
few values. Entries are alike if they apply one operation to entries that are alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bfcompare.compiler.algebra import substitution
from bfcompare.compiler.expression import (
    Expr,
    ancestry,
    apply,
    concatenate,
    constant,
    flatten,
    positions,
    reshape,
    sources,
    take,
)
from bfcompare.compiler.kernels import Array
from bfcompare.compiler.operations import Trait

#: An expression with fewer entries than this is too cheap to look into.
FEWEST_ENTRIES = 256
#: Entries are merged if that leaves at most this share, as they may have to be spread out again.
_MOST_LEFT = 0.6


@dataclass(frozen=True)
class Distinct:
    """An expression as ``core[index]``."""

    core: Expr
    index: Array
    #: The whole of it, with repeats merged wherever they can be on the way.
    whole: Expr


def distinct(x: Expr) -> Distinct:
    found: dict[Expr, Distinct] = {}

    def of(node: Expr) -> Distinct:
        if node not in found:
            found[node] = (
                _merged(node, list(map(of, node.args))) if _is_rowwise(node) else _plain(node)
            )
        return found[node]

    return of(x)


def without_repeated_checks(log_density: Expr) -> Expr:
    """With each test that every row passes made on the distinct rows alone."""
    tests = (x for x in ancestry([log_density]) if x.op == "all" and not x.shape)
    cores = {x: distinct(x.args[0]).core for x in tests if x.args[0].size >= FEWEST_ENTRIES}
    shorter = {
        x: apply("all", [core], (1,)) for x, core in cores.items() if core.size < x.args[0].size
    }
    return substitution(shorter)(log_density) if shorter else log_density


def _is_rowwise(x: Expr) -> bool:
    known = (
        x.elementwise
        or x.moves
        or x.has(Trait.REDUCTION)
        or x.op in ("cast", "concatenate", "linear")
    )
    return x.size >= FEWEST_ENTRIES and (known or x.constant)


def _plain(x: Expr) -> Distinct:
    return Distinct(flatten(x), positions(x), x)


def _merged(x: Expr, args: list[Distinct]) -> Distinct:
    wholes = tuple(arg.whole for arg in args)
    whole = x if wholes == x.args else _like(x, apply(x.operation, wholes, *x.detail))
    if x.moves:
        return Distinct(args[0].core, args[0].index.ravel()[sources(x)], whole)
    if x.op == "concatenate":
        starts = np.cumsum([0, *(arg.core.size for arg in args)])
        index = np.concatenate(
            [arg.index + at for arg, at in zip(args, starts, strict=False)], x.detail[0]
        )
        return Distinct(concatenate([arg.core for arg in args]), index, whole)

    columns = _what_tells_apart(x, args)
    if not (kinds := _kinds(columns, int(_MOST_LEFT * x.size))):
        return _plain(whole)
    first, index = kinds
    if x.constant:
        return Distinct(constant(x.value.ravel()[first]), index.reshape(x.shape), x)
    if x.op == "linear":
        core = apply("linear", wholes, x.detail[0][first])
    elif x.has(Trait.REDUCTION):
        core = apply(x.operation, [take(args[0].core, np.column_stack(columns)[first])], (2,))
    else:
        picked = (
            reshape(arg.core, (1,)) if arg.core.size == 1 else take(arg.core, column[first])
            for arg, column in zip(args, columns, strict=True)
        )
        core = apply(x.operation, list(picked), *x.detail)
    index = index.reshape(x.shape)
    # Spreading a result out costs more than plain arithmetic would have.
    is_dear = callable(x.operation.cost) or x.operation.cost > 1
    return Distinct(_like(x, core), index, take(core, index) if is_dear else whole)


def _like(old: Expr, new: Expr) -> Expr:
    if not new.constant:
        new.finite, new.positive = old.finite, old.positive
    return new


def _what_tells_apart(x: Expr, args: list[Distinct]) -> list[Array]:
    """Columns with a number for each entry, in which entries that are alike agree."""
    if x.constant:
        return [x.value.ravel()]
    if x.op == "linear":
        return list(x.detail[0].T)
    if x.has(Trait.REDUCTION):
        axes = [axis - 1 for axis in x.detail[0]]
        return list(np.moveaxis(args[0].index, axes, range(len(axes))).reshape(-1, x.size))
    return [np.broadcast_to(arg.index, x.shape).ravel() for arg in args]


def _kinds(columns: Sequence[Array], most: int) -> tuple[Array, Array] | None:
    """The first entry of each kind, and each entry's kind. None if there are too many kinds."""
    if not columns:
        return None
    kinds = np.zeros(len(columns[0]), dtype=int)
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        kinds, found = pd.factorize(kinds * len(values) + codes)
        if len(found) > most:
            return None
    return np.unique(kinds, return_index=True)[1], kinds
