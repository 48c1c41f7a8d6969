"""Recognise the shape of a log density in some of its inputs: linear, Gaussian or concave."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bfcompare.compiler.algebra import call, cast
from bfcompare.compiler.expression import (
    Expr,
    ancestry,
    broadcast,
    concatenate,
    constant,
    flatten,
    placeholder,
    reshape,
)
from bfcompare.compiler.operations import Trait

_NONLINEAR = 2


class NotGaussian(Exception):
    pass


def degrees(output: Expr, inputs: Collection[Expr]) -> dict[Expr, int]:
    """For each step: 0 if it is free of these inputs, 1 if linear in them, and otherwise 2."""
    degree: dict[Expr, int] = {}
    for node in ancestry([output]):
        of_args = [degree[arg] for arg in node.args]
        degree[node] = _degree(node, of_args) if any(of_args) else int(node in inputs)
    return degree


def _degree(node: Expr, of_args: list[int]) -> int:
    operation = node.operation
    if operation.degree:
        return operation.degree(of_args)
    if node.has(Trait.PRODUCT):
        return min(sum(of_args), _NONLINEAR)
    others = (degree for index, degree in enumerate(of_args) if index not in operation.linear_in)
    linear = node.real and (node.has(Trait.LINEAR) or not any(others))
    return max(of_args) if linear else _NONLINEAR


def distributed(x: Expr, weight: Expr, fixed: Callable[[Expr], bool]) -> list[tuple[Expr, Expr]]:
    """The sum of ``weight * x`` as weighted sums of its arguments; none if it is not linear.

    Only factors that are `fixed` may join the weight.
    """
    match x.op, x.args:
        case "add" | "subtract", (a, b):
            weight = broadcast(weight, np.broadcast_shapes(weight.shape, x.shape))
            return [(a, weight), (b, weight if x.op == "add" else call("negative", weight))]
        case "multiply", (a, b) if fixed(a) or fixed(b):
            a, b = (b, a) if fixed(a) else (a, b)
            return [(a, call("multiply", weight, b))]
        case "true_divide", (a, b) if fixed(b):
            return [(a, call("true_divide", weight, b))]
        case "reshape", (a,) if weight.size in (1, x.size):
            return [(a, reshape(weight, a.shape if weight.size > 1 else ()))]
        case "sum", (a,) if weight.size == 1:
            return [(a, reshape(weight, ()))]
        case "linear", (a,) if x.size == weight.size == 1:
            return [(a, call("multiply", reshape(weight, ()), constant(x.detail[0][0])))]
    return []


@dataclass(frozen=True)
class Terms:
    """The terms of a log density that depend on some inputs, sorted by how they do."""

    #: Vectors r, linear in the inputs, that each add ``-|r|^2 / 2``.
    residuals: list[Expr]
    #: Arrays whose entries are added, and are linear in the inputs, or neither that nor Gaussian.
    linear: list[Expr]
    other: list[Expr]
    #: Whether the inputs decide if some condition holds, without which the density is zero.
    walled: bool


def sorted_terms(log_density: Expr, inputs: Collection[Expr]) -> Terms:
    degree = degrees(log_density, inputs)
    squares, plain, walled = [], [], False
    pending = [(log_density, constant(1.0))]
    while pending:
        x, weight = pending.pop()  # the sum of weight * x is part of the log density
        if not degree[x]:
            continue
        match x.op, x.args:
            case "square" | "norm", (r,) if degree[r] == 1:
                root = call("sqrt", call("multiply", weight, -2.0))
                squares.append(flatten(call("multiply", r, root)))
            case "check", (a, valid):
                pending.append((a, weight))
                walled |= bool(degree[valid])
            case "where", (valid, a, wall) if wall.equals(-np.inf) and degree[valid]:
                pending.append((a, weight))
                walled = True
            case _ if degree[x] > 1 and (parts := distributed(x, weight, lambda y: not degree[y])):
                pending += parts
            case _:
                plain.append((degree[x], call("multiply", x, weight)))
    linear, other = ([x for own, x in plain if own == wanted] for wanted in (1, _NONLINEAR))
    return Terms(squares, linear, other, walled)


def residuals(log_density: Expr, inputs: Collection[Expr]) -> Expr:
    """A vector r, linear in the inputs, such that the log density is -|r|^2 / 2 plus a constant."""
    terms = sorted_terms(log_density, inputs)
    if terms.linear or terms.other or terms.walled or not terms.residuals:
        raise NotGaussian
    return concatenate(terms.residuals)


def predictors(output: Expr, inputs: Collection[Expr]) -> list[Expr]:
    """The last steps that are linear in the inputs, to which something nonlinear is applied."""
    degree = degrees(output, inputs)
    used = (arg for node, own in degree.items() if own == _NONLINEAR for arg in node.args)
    return list(dict.fromkeys(arg for arg in used if degree[arg] == 1))


def fixed_parts(outputs: Sequence[Expr], inputs: Collection[Expr]) -> list[Expr]:
    """The largest parts of some expressions that vary, but not with these inputs."""
    moving, parts = set(inputs), list(outputs)
    for node in ancestry(outputs):
        if not moving.isdisjoint(node.args):
            moving.add(node)
            parts += node.args
    return list(dict.fromkeys(part for part in parts if not (part in moving or part.constant)))


def effects(output: Expr, inputs: Collection[Expr]) -> list[Expr]:
    """The linear functions of the inputs, such as scale times z, from which the rest is fixed.

    That is, `output` depends on the inputs only through constant combinations of these.
    """
    degree = degrees(output, inputs)
    pending, seen = [output], {output}
    found: dict[Expr, None] = {}

    def is_effect(node: Expr) -> bool:
        varies = any(not (degree[a] or a.constant) for a in node.args)
        # A location that is not among the inputs goes with the effect that it shifts.
        shifted = node.op == "add" and any(
            degree[a] and a.size == node.size and a.args and is_effect(a) for a in node.args
        )
        return degree[node] == 1 and (
            not node.args or (varies and (shifted or not node.has(Trait.LINEAR)))
        )

    while pending:
        node = pending.pop()
        if is_effect(node):
            found[node] = None
        else:
            pending += [arg for arg in node.args if degree[arg] and arg not in seen]
            seen.update(node.args)
    return list(found)


def is_concave(log_density: Expr, inputs: Collection[Expr]) -> bool:
    """Whether it is provably concave, and so has one mode. Generalised linear models are."""
    degree = degrees(log_density, inputs)

    def concave(x: Expr, sign: Any) -> bool:
        match x.op, x.args:
            case _ if degree[x] < _NONLINEAR:
                return True
            case _, (a,) if x.has(Trait.CONVEX) or x.has(Trait.CONCAVE):
                return degree[a] == 1 and sign == (1 if x.has(Trait.CONCAVE) else -1)
            case "add" | "subtract", (a, b):
                return concave(a, sign) and concave(b, sign if x.op == "add" else -sign)
            case "multiply", (a, b) if a.constant or b.constant:
                a, b = (b, a) if a.constant else (a, b)
                return concave(a, sign * _common_sign(b.value))
            case "linear", (a,):
                return concave(a, sign * _common_sign(x.detail[0]))
            case "reshape" | "take" | "sum", (a,):
                return concave(a, sign)
        return False

    return concave(log_density, 1)


def _common_sign(values: Any) -> int:
    return int((values >= 0).all()) - int((values <= 0).all())


def cut_at(outputs: Sequence[Expr], parts: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The expressions with new inputs in place of these parts, and those inputs.

    Unlike `algebra.substitution` it simplifies nothing, so the expressions keep their form.
    """
    stand_ins = [placeholder(part.value) for part in parts]
    rebuilt = {old: cast(new, old.probe.dtype) for old, new in zip(parts, stand_ins, strict=True)}
    for node in ancestry(outputs):
        if node not in rebuilt and any(arg in rebuilt for arg in node.args):
            rebuilt[node] = replace(node, args=tuple(rebuilt.get(arg, arg) for arg in node.args))
    return [rebuilt.get(output, output) for output in outputs], stand_ins
