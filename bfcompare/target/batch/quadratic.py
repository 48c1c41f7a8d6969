"""Recognise a log density that is Gaussian in some of its inputs."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bfcompare.target.batch.algebra import call, cast
from bfcompare.target.batch.expression import (
    MOVES,
    Expr,
    ancestry,
    broadcast,
    concatenate,
    constant,
    flatten,
    placeholder,
    reshape,
)

_LINEAR = MOVES | {"add", "subtract", "concatenate", "linear", "sum", "cumsum", "scatter"}
_NONLINEAR = 2


class NotGaussian(Exception):
    pass


def degrees(output: Expr, inputs: Collection[Expr]) -> dict[Expr, int]:
    """For each step: 0 if it is free of these inputs, 1 if linear in them, and otherwise 2."""
    degree: dict[Expr, int] = {}
    for node in ancestry([output]):
        of_args = [degree[arg] for arg in node.args]
        if not any(of_args):
            degree[node] = int(node in inputs)
        elif node.op in ("multiply", "matmul"):
            degree[node] = min(sum(of_args), _NONLINEAR)
        else:
            fixed = {"true_divide": [1], "solve": [0], "where": [0], "gather": range(1, len(of_args))}
            linear = node.op in _LINEAR or (
                node.op in fixed and not any(of_args[i] for i in fixed[node.op])
            )
            degree[node] = max(of_args) if linear else _NONLINEAR
    return degree


def residuals(log_density: Expr, inputs: Collection[Expr]) -> Expr:
    """A vector r, linear in the inputs, such that the log density is -|r|^2 / 2 plus a constant."""
    degree = degrees(log_density, inputs)
    found, pending = [], [(log_density, constant(-2.0))]
    while pending:
        x, weight = pending.pop()  # the sum of weight * x is part of |r|^2
        if not degree[x]:
            continue
        match x.op, x.args:
            case "square" | "norm", (r,) if degree[r] == 1:
                found.append(flatten(call("multiply", r, call("sqrt", weight))))
            case "add" | "subtract", (a, b):
                weight = broadcast(weight, np.broadcast_shapes(weight.shape, x.shape))
                pending += [(a, weight), (b, weight if x.op == "add" else call("negative", weight))]
            case "multiply", (a, b) if not (degree[a] and degree[b]):
                a, b = (a, b) if degree[a] else (b, a)
                pending.append((a, call("multiply", weight, b)))
            case "true_divide", (a, b) if not degree[b]:
                pending.append((a, call("true_divide", weight, b)))
            case "check", (a, valid) if not degree[valid]:
                pending.append((a, weight))
            case "reshape", (a,) if weight.size in (1, x.size):
                pending.append((a, reshape(weight, a.shape if weight.size > 1 else ())))
            case "linear", (a,) if x.size == weight.size == 1:
                pending.append((a, call("multiply", weight, constant(x.detail[0][0]))))
            case _:
                raise NotGaussian
    if not found:
        raise NotGaussian
    return concatenate(found)


def split_off(output: Expr, inputs: Collection[Expr]) -> tuple[Expr, dict[Expr, Expr]]:
    """Replace the work that is free of these inputs by new inputs, so that it can be done once."""
    degree = degrees(output, inputs)
    stand_ins: dict[Expr, Expr] = {}
    rebuilt: dict[Expr, Expr] = {}
    for node in ancestry([output]):
        if degree[node] and node.args:
            for arg in node.args:
                if not (degree[arg] or arg.constant or arg in rebuilt):
                    stand_ins[arg] = placeholder(arg.value)
                    rebuilt[arg] = cast(stand_ins[arg], arg.probe.dtype)
            rebuilt[node] = replace(node, args=tuple(rebuilt.get(arg, arg) for arg in node.args))
    return rebuilt.get(output, output), stand_ins
