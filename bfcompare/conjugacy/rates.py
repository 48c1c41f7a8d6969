"""Gamma priors on rates and precisions, and inverse gamma priors on their reciprocals.

The likelihood of each such rate r is a multiple of ``r**shape * exp(-rate * r)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.tensor.random import basic
from scipy.special import gammaln

from bfcompare.conjugacy.polynomials import Array, Polynomial
from bfcompare.conjugacy.updates import Distribution, Step, Update, latex, shown
from bfcompare.conjugacy.variables import NotConjugate, Unknowns, Variable
from bfcompare.exact import conjugate
from bfcompare.exact.kernels import log_poisson

WANTED = (
    "a fixed multiple of one gamma variable, or of the reciprocal of one inverse gamma variable"
)
_SIGNS = {"Gamma": 1.0, "InverseGamma": -1.0}
_TRIFLE = 1e-100


@dataclass(frozen=True)
class Rated:
    """A Poisson probability for each count, which need not be whole, times a constant."""

    name: str
    counts: Array
    means: Polynomial
    constant: float = 0.0


def rated(
    name: str, law: type, value: Array, parameters: Sequence[Any], unknowns: Unknowns
) -> Rated | None:
    *fixed, last = parameters
    value, last = value.astype(float), unknowns.polynomial(last)
    if law is basic.PoissonRV and (value >= 0).all():
        return Rated(name, value, last.spread(value.shape))
    if law not in (basic.ExponentialRV, basic.GammaRV) or any(
        isinstance(x, Polynomial) for x in fixed
    ):
        return None
    if not unknowns.is_positive(last):
        raise unknowns.refusal(last, f'the rate of "{name}"', WANTED)
    # A wait of zero has a density, but the Poisson form has none, so it is moved by a trifle.
    waits = np.where((value == 0) & (law is basic.ExponentialRV), _TRIFLE, value)
    if not (waits > 0).all():
        return None
    shapes = np.broadcast_to(fixed[0] if fixed else 1, value.shape).astype(float)
    return Rated(name, shapes, last**-1 * unknowns.polynomial(waits), np.log(shapes / waits).sum())


def powers_of_rates(
    monomial: tuple[tuple[int, float], ...], unknowns: Unknowns
) -> list[tuple[int, float]]:
    """The unknowns in it that have one of these priors, each with the power of its rate."""
    families = (unknowns.owners[number].family for number, _ in monomial)
    return [
        (n, power * _SIGNS[family])
        for (n, power), family in zip(monomial, families, strict=True)
        if family in _SIGNS
    ]


def update(terms: Sequence[Rated], gains: Array, unknowns: Unknowns) -> Update:
    """`gains` has what the Gaussian terms add to each unknown's shape and rate, as two rows."""
    gaussian, means, log, posterior, steps = gains, np.ones(len(unknowns.owners)), 0.0, {}, []
    gains = sum((_gains(term, unknowns) for term in terms), gains)
    for variable in unknowns.of("Gamma", "InverseGamma"):
        before = np.array(variable.prior)
        shape, rate = after = before + gains[:, variable.numbers]
        if not (after > 0).all():
            raise NotConjugate(f'the posterior of "{variable.name}" is not a proper gamma')
        means[variable.numbers] = (shape / rate) ** _SIGNS[variable.family]
        own = gaussian[:, variable.numbers]
        log += conjugate.gamma_prior_over_posterior(before[0], before[1], shape, rate)
        log += np.sum(own[0] * np.log(shape / rate) - own[1] * shape / rate)
        posterior[variable.name] = Distribution(variable.family, {"alpha": shape, "beta": rate})
        steps.append(_step(variable, before, after))
    log += sum(
        term.constant + log_poisson(term.counts, term.means.at(means)).sum() for term in terms
    )
    return Update(log, posterior, steps)


def _gains(term: Rated, unknowns: Unknowns) -> Array:
    means, listed = term.means, unknowns.table.listed
    varying = means.monomials != 0
    distinct, places = np.unique(means.monomials[varying], return_inverse=True)
    is_rate = all(
        len(listed[n]) == 1 and [p for _, p in powers_of_rates(listed[n], unknowns)] == [1]
        for n in distinct
    )
    if not (is_rate and (means.counts <= 1).all() and (means.weights > 0).all()):
        raise unknowns.refusal(means, f'the rate of "{term.name}"', WANTED)
    numbers = np.array([listed[n][0][0] for n in distinct], dtype=int)[places]
    gains = term.counts.ravel()[means.entries[varying]], means.weights[varying]
    return np.array([np.bincount(numbers, x, len(unknowns.owners)) for x in gains], dtype=float)


def _step(variable: Variable, before: Array, after: Array) -> Step:
    prior, posterior = (
        Distribution(variable.family, {"alpha": a, "beta": b}) for a, b in (before, after)
    )
    log = np.sum(
        gammaln(after[0])
        - gammaln(before[0])
        + before[0] * np.log(before[1])
        - after[0] * np.log(after[1])
    )
    plain, typeset = (
        "{1}^{0} / Gamma({0}) * Gamma({2}) / {3}^{2}",
        r"\frac{{({1})^{{{0}}}}}{{\Gamma({0})}} \frac{{\Gamma({2})}}{{({3})^{{{2}}}}}",
    )
    if before.ndim > 1:
        plain = "product over entries of " + plain.format("a", "b", "a'", "b'")
        typeset = r"\prod_j " + typeset.format("a_j", "b_j", "a'_j", "b'_j")
    else:
        plain, typeset = (
            plain.format(*map(shown, [*before, *after])),
            typeset.format(*map(latex, [*before, *after])),
        )
    return Step(
        f'"{variable.name}" has the prior {prior}. The data add {shown(after[0] - before[0])} to '
        f"alpha and {shown(after[1] - before[1])} to beta, which gives the posterior {posterior}.",
        f"log {plain} = {shown(log)}",
        rf"\log {typeset} = {latex(log)}",
        log,
    )
