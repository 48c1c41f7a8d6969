"""What a reduction returns, and the edits of a factor graph that several of them make."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bfcompare.compiler import Expr, add_all, call, constant, draw_normal, placeholder, total
from bfcompare.model.factors import Draws, Factor, FactorGraph, Parameter, depends_on
from bfcompare.smc.hamiltonian.annealing import Latents


@dataclass(frozen=True)
class Reduced:
    #: What was done, by the model's own variable names.
    description: str
    #: Their integrals add up to the original's or, if `independent`, multiply to it.
    parts: tuple[FactorGraph, ...]
    #: From draws of the parts, put together, to draws of the original.
    lift: Callable[[Draws, np.random.Generator], Draws] = lambda draws, _: draws
    #: From draws of the original to draws of each part. None if they need no change.
    project: Callable[[Draws], Sequence[Draws]] | None = None
    independent: bool = False
    #: Whether it moves part of the prior into the likelihood. The mode search needs them apart.
    hides_prior: bool = False
    #: The modes of its one part, if it had to find them. They replace those of the mode search.
    peaks: Draws | None = None
    #: If given, its one part is only a guide to the outer coordinates, and these are then annealed.
    latents: Latents | None = None

    def projected(self, draws: Draws) -> Sequence[Draws]:
        return self.project(draws) if self.project else [draws] * len(self.parts)


@dataclass(frozen=True)
class Deferred:
    """A reduction that has to see rough posterior draws first, and may then decline."""

    description: str
    finish: Callable[[Draws], Reduced | None]
    hides_prior: bool = False
    #: The parameters that it will leave, if it removes some. Then the graph may be too large to
    #: sample, so the peaks of the mode search serve as its draws.
    leaves: tuple[Parameter, ...] | None = None


type Reduction = Callable[[FactorGraph], Reduced | Deferred | None]


def names(parameters: Iterable[Parameter]) -> str:
    """Such as '"a" and "b" (8 values)'."""
    sizes: dict[str, int] = {}
    for parameter in parameters:
        sizes[parameter.name] = sizes.get(parameter.name, 0) + parameter.size
    *first, last = (
        f'"{name}"' + f" ({size:,} values)" * (size > 1) for name, size in sizes.items()
    )
    return f"{', '.join(first)} and {last}" if first else last


def split_off(graph: FactorGraph, block: Sequence[Parameter]) -> tuple[FactorGraph, Expr] | None:
    """The graph without a block of parameters, and the sum of the terms that involve the block.

    None if the prior of another parameter depends on it, as that could then not be drawn from.
    """
    others = tuple(p for p in graph.parameters if p not in block)
    if depends_on(add_all([p.log_prior for p in others]), block):
        return None
    involved = [factor for factor in graph.factors if depends_on(factor.log_density, block)]
    terms = [*(p.log_prior for p in block), *(factor.log_density for factor in involved)]
    factors = tuple(factor for factor in graph.factors if factor not in involved)
    return replace(graph, parameters=others, factors=factors, unimodal=False), add_all(terms)


def with_likelihood(graph: FactorGraph, name: str, log_density: Expr) -> FactorGraph:
    return replace(graph, factors=(*graph.factors, Factor(name, log_density, "likelihood")))


def standard_normals(block: Sequence[Parameter]) -> tuple[Parameter, ...]:
    """New parameters, with the names and sizes of these, whose priors are standard normal."""

    def standard(old: Parameter) -> Parameter:
        z = placeholder(np.zeros(old.size))
        log_prior = total(call("multiply", call("square", z), -0.5))
        log_prior = call("add", log_prior, constant(-old.size / 2 * np.log(2 * np.pi)))
        return Parameter(old.name, z, z, log_prior, draw_normal(z.shape))

    return tuple(map(standard, block))
