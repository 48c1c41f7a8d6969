"""What each hypothesis says, as text that outlives its model."""

from collections.abc import Mapping
from functools import cached_property

import pymc as pm

from bfcompare.errors import ModelError
from bfcompare.model.hypothesis import SCALE_LATENTS, Hypothesis, naming
from bfcompare.model.printing import describe, observed
from bfcompare.model.refusals import potential_roles
from bfcompare.results.pickling import Cloudpickled

#: The text of each variable, under "prior" or "likelihood", and of anything else under "notes".
Statement = dict[str, dict[str, str]]


class Statements(Cloudpickled):
    """Made from live hypotheses, or from the text that a file kept."""

    def __init__(
        self, hypotheses: Mapping[str, Hypothesis], saved: Mapping[str, Statement] | None = None
    ) -> None:
        self._hypotheses = dict(hypotheses)
        # A family's model waits until it is needed. A user's may change, so it is read at once.
        self._texts = dict(
            saved or {n: _stated(n, h) for n, h in hypotheses.items() if not h.source}
        )

    def live(self) -> dict[str, Hypothesis]:
        if not self._hypotheses:
            raise ModelError(
                "This needs the models, which a file does not keep. Run bf.compare again."
            )
        return self._hypotheses

    def _models(self) -> list[pm.Model]:
        return [h.model for h in self._hypotheses.values() if not h.source]

    @cached_property
    def texts(self) -> dict[str, Statement]:
        return {
            n: self._texts.get(n) or _stated(n, self._hypotheses[n])
            for n in self._hypotheses or self._texts
        }

    @cached_property
    def differences(self) -> tuple[str, ...]:
        priors: dict[str, dict[str, str]] = {}
        for name, statement in self.texts.items():
            for variable, text in statement["prior"].items():
                priors.setdefault(variable, {}).setdefault(text, name)
        return tuple(
            f'"{variable}" has different priors, which moves the Bayes factor: '
            + " but ".join(f'{text} in "{name}"' for text, name in texts.items())
            + "."
            for variable, texts in priors.items()
            if len(texts) > 1 and variable not in SCALE_LATENTS
        )


def _stated(name: str, hypothesis: Hypothesis) -> Statement:
    model = hypothesis.model
    statement: Statement = {
        "prior": {rv.name: describe(rv, model) for rv in model.free_RVs},
        "likelihood": {
            rv.name: f"{describe(rv, model)}, {observed(rv, model)}" for rv in model.observed_RVs
        },
        "notes": dict(hypothesis.remarks),
    }
    with naming(name):
        roles = potential_roles(model, hypothesis.potentials)
    for potential in model.potentials:
        if potential.name not in hypothesis.remarks:
            statement[roles[potential.name]][potential.name] = describe(potential, model)
    return statement
