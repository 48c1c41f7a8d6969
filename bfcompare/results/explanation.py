"""A plan in words, by the model's own variable names."""

from collections.abc import Iterator
from dataclasses import dataclass

from bfcompare.model.factors import Factor
from bfcompare.pipeline.plan import Plan, Step
from bfcompare.present.pages import Displayed, Page
from bfcompare.reductions.reduction import Reduced, names
from bfcompare.reductions.unused import describe_unused


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    """How a hypothesis will be integrated.

    Attributes
    ----------
    parameters : int
        How many values the model's free variables have.
    sampled : int
        The most of them that are left to sample together.
    lines : tuple of str
        Each step, in order.

    Examples
    --------
    >>> coin = bf.families.proportion(4, 6, prior=pm.Beta.dist(1, 1))
    >>> bf.explain(coin["alternative"]).sampled
    1
    """

    parameters: int
    sampled: int
    lines: tuple[str, ...]

    def page(self) -> Page:
        left = {0: "none is", 1: "1 is"}.get(
            self.sampled, f"at most {self.sampled:,} at a time are"
        )
        count = f"{self.parameters:,} parameter" + "s" * (self.parameters != 1)
        return Page(f"The model has {count}, and {left} left to sample.", lines=self.lines)


def explanation_of(plan: Plan) -> Explanation:
    data = ", ".join(map(_described, plan.graph.with_role("likelihood")))
    lines = [f"Likelihood: {data}.", describe_unused(plan.graph), *_lines(plan.posterior)]
    if plan.prior:
        lines.append(f"The prior's mass is measured too, as it depends on {plan.doubts}.")
    sampled = max(sum(p.size for p in leaf.sampled) for leaf in plan.posterior.leaves())
    return Explanation(plan.graph.size, sampled, tuple(filter(None, lines)))


def _described(factor: Factor) -> str:
    if not (distribution := factor.distribution):
        return f'"{factor.name}" (Potential)'
    count = distribution.value.size
    details = filter(None, [distribution.name, f"{count:,} value" + "s" * (count != 1)])
    return f'"{factor.name}" ({", ".join(details)})'


def _lines(step: Step) -> Iterator[str]:
    if step.reduction:
        yield step.reduction.description
    if not step.parts:
        yield (
            f"Sampled: {names(step.sampled)}."
            if step.sampled
            else "Nothing else is sampled."
            if step.reduction
            else "Nothing is sampled."
        )
    elif len(step.parts) == 1:
        yield from _lines(step.parts[0])
    else:
        assert isinstance(step.reduction, Reduced)
        label = "Part" if step.reduction.independent else "State"
        numbers: dict[tuple[str, ...], list[str]] = {}
        for number, part in enumerate(step.parts, 1):
            numbers.setdefault(tuple(filter(None, _lines(part))), []).append(str(number))
        for lines, alike in numbers.items():
            title = f"{label}{'s' * (len(alike) > 1)} {', '.join(alike)}"
            inner = [line for line in lines if line.startswith(("Part", "State"))]
            yield f"{title}. {' '.join(line for line in lines if line not in inner)}"
            yield from (f"{title}, {line[0].lower()}{line[1:]}" for line in inner)
