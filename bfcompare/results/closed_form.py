"""A conjugate model's marginal likelihood, with its posterior and the derivation."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bfcompare.conjugacy.solution import Solved
from bfcompare.conjugacy.updates import Distribution, Step, latex, shown
from bfcompare.conjugacy.variables import listed
from bfcompare.present.pages import escape_markdown

#: A term smaller than this is rounding, and gets no step of its own.
_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class ClosedForm:
    """The marginal likelihood of a conjugate model. It prints, and is typeset in a notebook.

    Attributes
    ----------
    log_z : float
    posterior : mapping
        From variables to their marginal posteriors, before any restriction, each with a ``name``
        and ``parameters``. With discrete variables, each parameter has a first axis for their
        states, and ``"w"`` has the probability of each state.

    Examples
    --------
    >>> with pm.Model() as cells:
    ...     _ = pm.Poisson("count", pm.Gamma("rate", 2, 1), observed=[3, 5])
    >>> bf.closed_form(cells).posterior
    {'rate': Gamma(alpha=10, beta=3)}
    """

    log_z: float
    posterior: Mapping[str, Distribution]
    steps: tuple[Step, ...]

    @property
    def derivation(self) -> str:
        """The formulas with this model's numbers, as plain text."""
        lines = (
            (textwrap.fill(step.sentence, 100), f"    {step.formula}".rstrip())
            for step in self.steps
        )
        return "\n".join(line for pair in lines for line in pair if line)

    def __repr__(self) -> str:
        return self.derivation

    def _repr_markdown_(self) -> str:
        parts = (
            (escape_markdown(step.sentence), step.latex and f"$${step.latex}$$")
            for step in self.steps
        )
        return "\n\n".join(part for pair in parts for part in pair if part)


def closed_form_of(solved: Solved) -> ClosedForm:
    best = solved.states[solved.logs.argmax()]
    steps = [*best.steps]
    terms = [step.log for step in steps if step.formula]
    if abs(rest := best.log - sum(terms)) > _ROUNDING * (1 + abs(best.log)):
        steps.append(
            _term(
                "The factors that are free of the parameters, such as binomial coefficients and "
                "factorials, make up c.",
                "log c",
                r"\log c",
                rest,
            )
        )
        terms.append(rest)
    if best.values:
        state = ", ".join(f'"{name}" = {shown(x)}' for name, x in best.values.items())
        steps.insert(
            0,
            Step(
                f"Z is a sum over the {len(solved.states)} states of {listed(best.values)}. "
                f"The largest term has {state}."
            ),
        )
        terms.append(float(np.logaddexp.reduce([x.log for x in solved.states])) - best.log)
        steps.append(
            _term(
                "The other states are worked out in the same way.",
                "log (sum of the terms / largest term)",
                r"\log \sum_k Z_k / Z_{\max}",
                terms[-1],
            )
        )
    if best.restricted:
        inside = float(softmax([x.log for x in solved.states]) @ [x.inside for x in solved.states])
        terms.append(math.log(inside) - math.log(solved.prior_mass))
        sentence = (
            f"The prior of {best.restricted} is cut to a region, which multiplies Z by its "
            "posterior probability over its prior one."
        )
        steps.append(
            _term(
                sentence,
                f"log ({shown(inside)} / {shown(solved.prior_mass)})",
                rf"\log \frac{{{latex(inside)}}}{{{latex(solved.prior_mass)}}}",
                terms[-1],
            )
        )
    if solved.log_jacobian:
        terms.append(solved.log_jacobian)
        steps.append(_term("The data were transformed.", "log Jacobian", r"\log |J|", terms[-1]))
    sums = [
        (" + ".join(map(show, terms)).replace("+ -", "- ") + " = ") * (len(terms) > 1)
        for show in (shown, latex)
    ]
    steps.append(
        Step(
            "In all:",
            f"log Z = {sums[0]}{solved.log_z:.6f}",
            rf"\log Z = {sums[1]}{solved.log_z:.6f}",
        )
    )
    return ClosedForm(solved.log_z, _posterior(solved), tuple(steps))


def _term(sentence: str, plain: str, typeset: str, log: float) -> Step:
    return Step(sentence, f"{plain} = {shown(log)}", f"{typeset} = {latex(log)}", log)


def _posterior(solved: Solved) -> dict[str, Distribution]:
    first, *_ = states = solved.states
    if not first.values:
        return dict(first.posterior)
    shares = {"w": softmax([state.log for state in states])}
    found = {
        name: Distribution(
            "Discrete", {"values": np.array([x.values[name] for x in states]), **shares}
        )
        for name in first.values
    }
    for name, like in first.posterior.items():
        each = [state.posterior.get(name) for state in states]
        if len(alike := [x for x in each if x and x.name == like.name]) == len(states):
            stacked = {key: np.array([x.parameters[key] for x in alike]) for key in like.parameters}
            found[name] = Distribution(f"{like.name} mixture", stacked | shares)
    return found
