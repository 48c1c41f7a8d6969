"""Beta and Dirichlet priors, under likelihoods that count how often each outcome happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.tensor.random import basic

from bfcompare.conjugacy.polynomials import Array, Polynomial, joined
from bfcompare.conjugacy.updates import Distribution, Step, Update, latex, shown
from bfcompare.conjugacy.variables import NotConjugate, Unknowns, Variable
from bfcompare.exact import conjugate

_WANTED = "a beta or Dirichlet variable itself, or one minus a beta one"
#: Probabilities must add up to one within this, which allows for single precision.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Counted:
    """A multinomial probability for each row of counts, times a constant."""

    name: str
    counts: Array
    probabilities: Polynomial
    constant: float = 0.0


def counted(
    name: str, law: type, value: Array, parameters: Sequence[Any], unknowns: Unknowns
) -> Counted | None:
    *fixed, p = parameters
    if any(isinstance(x, Polynomial) for x in fixed):
        return None
    value, p = value.astype(float), unknowns.polynomial(p)
    pair: tuple[Any, Any]
    match law:
        case basic.CategoricalRV:
            chosen = value[..., None] == np.arange(p.shape[-1])
            return Counted(
                name, 1.0 * chosen, p.spread(chosen.shape), 0.0 if chosen.any(-1).all() else -np.inf
            )
        case basic.MultinomialRV:
            return Counted(
                name,
                value,
                p.spread(value.shape),
                0.0 if (value.sum(-1) == fixed[0]).all() else -np.inf,
            )
        case basic.BernoulliRV | basic.BinomialRV:
            pair, constant = (value, (fixed or [1])[0] - value), 0.0
        case basic.GeometricRV:  # the last trial must be the success
            pair, constant = (1, value - 1), -np.log(value).sum()
        case basic.NegBinomialRV:
            pair, constant = (fixed[0], value), np.log(fixed[0] / (fixed[0] + value)).sum()
        case _:
            return None
    both = joined([p, unknowns.polynomial(np.ones(())) - p])
    index = np.broadcast_to(p.positions, value.shape)[..., None] + [0, p.size]
    return Counted(name, np.stack(np.broadcast_arrays(*pair), axis=-1), both.take(index), constant)


def update(terms: Sequence[Counted], unknowns: Unknowns) -> Update:
    # Each unknown has two cells: itself, and one minus itself.
    seen = sum(
        (_cell_counts(term, unknowns) for term in terms), np.zeros((len(unknowns.owners), 2))
    )
    means, log, posterior, steps = np.ones(len(seen)), 0.0, {}, []
    for variable in unknowns.of("Beta", "Dirichlet"):
        is_beta, own = variable.family == "Beta", seen[variable.numbers]
        before = np.stack(variable.prior, axis=-1) if is_beta else variable.prior[0]
        after = before + (own if is_beta else own[..., 0])
        shares = after / after.sum(-1, keepdims=True)
        means[variable.numbers] = shares[..., 0] if is_beta else shares
        log += conjugate.dirichlet_prior_over_posterior(before, after)
        posterior[variable.name] = _distribution(variable, after)
        steps.append(_step(variable, before, after))
    for term in terms:
        p = term.probabilities.at(means)
        if (
            (p < 0).any()
            or np.abs(p.sum(-1) - 1).max(initial=0) > _ROUNDING
            or (term.counts < 0).any()
        ):
            raise NotConjugate(
                f'"{term.name}" has impossible counts, or probabilities that do not add up to one'
            )
        log += (
            term.constant
            + conjugate.multinomial(term.counts, p).sum()
            + (p.sum(-1) - 1).ravel() @ term.counts.sum(-1).ravel()
        )
    return Update(log, posterior, steps)


def _cell_counts(term: Counted, unknowns: Unknowns) -> Array:
    p, listed = term.probabilities, unknowns.table.listed
    varying = p.monomials != 0
    distinct, places = np.unique(p.monomials[varying], return_inverse=True)
    entries, signs = p.entries[varying], p.weights[varying]
    is_plain = all(len(listed[n]) == 1 and listed[n][0][1] == 1 for n in distinct)
    numbers = np.array([listed[n][0][0] for n in distinct], dtype=int)
    families = np.array([unknowns.owners[n].family for n in numbers], dtype=str)[places]
    itself = (signs == 1) & (p.offsets[entries] == 0) & np.isin(families, ["Beta", "Dirichlet"])
    complement = (signs == -1) & (p.offsets[entries] == 1) & (families == "Beta")
    if not (is_plain and (itself | complement).all() and (np.diff(entries) > 0).all()):
        raise unknowns.refusal(p, f'a probability of "{term.name}"', _WANTED)
    # A row must add up to one whatever the unknowns are, and not only at their mean.
    trial = np.random.default_rng(0).uniform(0.1, 0.9, len(unknowns.owners))
    for variable in unknowns.of("Dirichlet"):
        trial[variable.numbers] /= trial[variable.numbers].sum(-1, keepdims=True)
    if len(entries) and np.abs(p.at(trial).sum(-1) - 1).max() > _ROUNDING:
        raise unknowns.refusal(p, f'a row of probabilities of "{term.name}"', "one whole simplex")
    cells = 2 * numbers[places] + complement
    return np.bincount(cells, term.counts.ravel()[entries], 2 * len(trial)).reshape(-1, 2)


def _distribution(variable: Variable, weights: Array) -> Distribution:
    if variable.family == "Beta":
        return Distribution("Beta", {"alpha": weights[..., 0], "beta": weights[..., 1]})
    return Distribution("Dirichlet", {"a": weights})


def _step(variable: Variable, before: Array, after: Array) -> Step:
    prior, posterior = _distribution(variable, before), _distribution(variable, after)
    log, rows = conjugate.categorical_dirichlet(after - before, before), after.ndim > 1
    if rows:
        plain, typeset = (
            "product over rows of B(a + n) / B(a)",
            r"\prod_j \frac{B(a_j + n_j)}{B(a_j)}",
        )
    else:
        plain = f"B({shown(after)[1:-1]}) / B({shown(before)[1:-1]})"
        typeset = rf"\frac{{B({latex(after)[1:-1]})}}{{B({latex(before)[1:-1]})}}"
    return Step(
        f'"{variable.name}" has the prior {prior}. Adding the counts, {shown(after - before)}, '
        f"gives the posterior {posterior}, and a ratio of beta functions.",
        f"log {plain} = {shown(log)}",
        rf"\log {typeset} = {latex(log)}",
        log,
    )
