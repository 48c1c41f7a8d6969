"""The unknowns of a conjugate model, by the family of their priors."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bfcompare.conjugacy.polynomials import Array, Monomials, Polynomial, fixed, unknowns

type Family = Literal["Beta", "Dirichlet", "Gamma", "InverseGamma", "Normal"]


class NotConjugate(Exception):
    """The argument says what breaks conjugacy, by name."""


@dataclass(frozen=True)
class Variable:
    name: str
    family: Family
    #: The number of the unknown that each entry is.
    numbers: Array
    #: A Dirichlet's weights, of which a beta has two; a gamma's shape and rate; none for a normal.
    prior: tuple[Array, ...]
    #: Whether it is one of the model's own, and not a step of a random walk or the like.
    is_named: bool


@dataclass
class Unknowns:
    table: Monomials = field(default_factory=Monomials)
    variables: list[Variable] = field(default_factory=list)
    #: For each unknown, its variable.
    owners: list[Variable] = field(default_factory=list)

    def add(
        self,
        name: str,
        family: Family,
        shape: tuple[int, ...],
        prior: Iterable[Array],
        *,
        is_named: bool,
    ) -> Polynomial:
        numbers = len(self.owners) + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        variable = Variable(
            name,
            family,
            numbers,
            tuple(np.broadcast_to(x, shape).astype(float) for x in prior),
            is_named,
        )
        self.variables.append(variable)
        self.owners += [variable] * numbers.size
        return unknowns(numbers, self.table)

    def of(self, *families: Family) -> list[Variable]:
        return [variable for variable in self.variables if variable.family in families]

    def polynomial(self, x: Polynomial | Array) -> Polynomial:
        return x if isinstance(x, Polynomial) else fixed(x, self.table)

    def is_positive(self, x: Polynomial) -> bool:
        """Whether every entry is a positive multiple of powers of positive unknowns."""
        signed = any(self.owners[number].family == "Normal" for number in x.unknowns)
        return not signed and bool((x.counts == 1).all() and (x.weights > 0).all())

    def named(self, numbers: Iterable[int]) -> str:
        """Such as '"a" and "b"'."""
        return listed(self.owners[number].name for number in numbers)

    def refusal(self, x: Polynomial, role: str, wanted: str) -> NotConjugate:
        return NotConjugate(f"{role} depends on {self.named(x.unknowns)}, but is not {wanted}")


def listed(names: Iterable[str]) -> str:
    *first, last = [f'"{name}"' for name in dict.fromkeys(names)] or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last
