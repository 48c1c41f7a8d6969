"""The one normal linear model under `anova`, `linear_model` and `repeated_measures`.

Each term's effects, in units of sigma, are normal with a variance g of its own (Rouder, Morey,
Speckman and Province, 2012). Covariates share one g, with the prior of Zellner and Siow (1980).
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy.linalg import helmert

from bfcompare.errors import ModelError
from bfcompare.exact import linear, strata
from bfcompare.families.common import formulas, studentised
from bfcompare.families.common.data import Array, fingerprint, numbers
from bfcompare.families.common.priors import Prior
from bfcompare.model.hypothesis import Hypothesis, Source
from bfcompare.results.probabilities import name_of

MAX_HYPOTHESES, MAX_EFFECTS = 200, 2500
#: What the terms that share the covariates' g are called together.
COVARIATES = "covariates"
#: With more terms than this, a balanced design is quicker to integrate by its strata.
_FEW_TERMS = 3


@dataclass(frozen=True)
class Term:
    #: A row for each row of the data, and a column for each effect.
    columns: Array
    #: The names of its cells, and each cell's effect as a combination of the columns' effects.
    cells: list[str]
    basis: Array
    #: Whether it has a covariate and no random factor, and so shares the covariates' g.
    is_slope: bool = False


def term_of(
    name: str,
    factors: Collection[str],
    table: pd.DataFrame,
    random: Collection[str],
    covariates: Collection[str] = (),
) -> Term:
    """A fixed factor's effects sum to zero. Covariates are centred, and multiply the factors."""
    cells, labels, bases, slope = (
        np.zeros(len(table), dtype=np.int64),
        [],
        list[Array]([np.ones((1, 1))]),
        np.ones(len(table)),
    )
    for factor in sorted(factors, key=name.index):
        if factor in covariates:
            values = numbers(
                f'"{factor}"',
                table[factor] if factor in table else formulas.evaluate(f"0 + {factor}", table),
            )
            slope = slope * (values - values.mean())
            continue
        codes, levels = _levels(factor, table)
        cells = cells * len(levels) + codes
        labels.append([f"{x:.15g}" if isinstance(x, float) else str(x) for x in levels])
        if len(levels) == len(table) or np.prod(list(map(len, labels))) > 4 * MAX_EFFECTS:
            raise ModelError(
                f'"{factor}" has {len(levels):,} levels in {len(table):,} rows, too many '
                f'for a factor in "{name}". For a continuous predictor, use regression.'
            )
        bases.append(np.eye(len(levels)) if factor in random else helmert(len(levels)).T)
    names = [", ".join(cell) for cell in pd.MultiIndex.from_product(labels or [["slope"]])]
    basis, has_covariate = reduce(np.kron, bases), not set(covariates).isdisjoint(factors)
    is_slope = has_covariate and set(random).isdisjoint(factors)
    if has_covariate and not is_slope:  # a random slope is per standard deviation, so has no units
        basis = basis / slope.std(ddof=1)
    _require_few_effects(basis.shape[1])
    columns = basis[cells] * slope[:, None]
    return Term(columns - columns.mean(axis=0), names, basis, is_slope)


def _levels(factor: str, table: pd.DataFrame) -> tuple[Array, Any]:
    if factor in table:
        return pd.factorize(table[factor], sort=True)
    values = formulas.evaluate(f"0 + {factor}", table)
    levels, codes = np.unique(values.to_numpy(), axis=0, return_inverse=True)
    return codes, np.arange(len(levels))


def _require_few_effects(count: int) -> None:
    if count > MAX_EFFECTS:
        raise ModelError(f"The terms have {count:,} effects, and the limit is {MAX_EFFECTS:,}.")


class TermModels:
    """`priors` has a prior for each term's g, or for that of the `COVARIATES`."""

    def __init__(
        self, response: Array, terms: Mapping[str, Term], priors: Mapping[str, Prior]
    ) -> None:
        if any("/" in name for name in terms):
            raise ModelError(
                "PyMC allows no / in the name of a variable. Rename the factor that has one."
            )
        _require_few_effects(sum(term.basis.shape[1] for term in terms.values()))
        self._terms, self._priors, self._rows = terms, priors, len(response)
        # Covariates may be in any units, so the rotation sees them standardised.
        units = [
            np.linalg.norm(x.columns, axis=0) if x.is_slope else np.ones(x.basis.shape[1])
            for x in terms.values()
        ]
        design = np.hstack(
            [
                x.columns / np.where(unit, unit, 1)
                for x, unit in zip(terms.values(), units, strict=True)
            ]
        )
        slopes = np.repeat([x.is_slope for x in terms.values()], list(map(len, units)))
        if slopes.any():
            formulas.require_independent(
                design[:, slopes], np.repeat(list(terms), list(map(len, units)))[slopes].tolist()
            )
        root, self._effects, self._df, self._sd = studentised.rotated(
            design, response - response.mean()
        )
        blocks = np.split(root * np.hstack(units), np.cumsum(list(map(len, units))), axis=1)
        self._blocks = dict(zip(terms, blocks, strict=False))
        self._null = studentised.null_log_density(self._effects, self._df)
        self._source = Source("linear model", fingerprint(response), relative=True)

    def hypotheses(
        self, tested: dict[str, frozenset[str]], always: Sequence[str] = ()
    ) -> dict[str, Hypothesis]:
        """Every set of the `tested` terms in which an interaction comes with its parts."""
        masks = formulas.allowed_subsets(tested, always, MAX_HYPOTHESES)
        subsets = sorted((formulas.terms_in(mask, tested) for mask in masks), key=len)
        others = [name for name in self._terms if name not in tested]
        return {
            name_of([x for x in own if x not in subsets[0]]): self.hypothesis([*own, *others])
            for own in subsets
        }

    def hypothesis(self, chosen: list[str]) -> Hypothesis:
        build, exact = partial(self._model, chosen), partial(self._exact, chosen)
        return Hypothesis(build, exact_log_z=exact, log_jacobian=-self._null, source=self._source)

    def _groups(self, chosen: list[str]) -> dict[str, tuple[list[str], Array]]:
        """For each g: its terms, and a map from effects whose variance is g to theirs."""
        slopes = [name for name in chosen if self._terms[name].is_slope]
        groups = {
            name: ([name], np.eye(self._blocks[name].shape[1]))
            for name in chosen
            if name not in slopes
        }
        if slopes:
            triangle = np.linalg.qr(np.hstack([self._blocks[name] for name in slopes]), mode="r")
            groups[COVARIATES] = slopes, np.linalg.inv(triangle) * np.sqrt(self._rows)
        return groups

    def _block(self, names: list[str], whitening: Array) -> Array:
        return (
            np.hstack([self._blocks[x] for x in names]) @ whitening
            if self._terms[names[0]].is_slope
            else self._blocks[names[0]]
        )

    def _model(self, chosen: list[str]) -> pm.Model:
        groups, coords = (
            self._groups(chosen),
            {f"{name}_level": self._terms[name].cells for name in chosen},
        )
        with pm.Model(model=None, coords=coords) as model:
            scales = {key: pm.math.sqrt(self._priors[key].variable(f"g_{key}")) for key in groups}
            sizes = {
                key: pm.Normal(f"contrasts_{key}", 0, scales[key], shape=len(groups[key][1]))
                for key in groups
            }
            mean = sum(self._block(*groups[key]) @ sizes[key] for key in groups) if chosen else None
            sigma = studentised.observe("effects", self._effects, self._df, mean)
            for key, (names, whitening) in groups.items():
                maps = np.split(whitening, np.cumsum([self._blocks[x].shape[1] for x in names]))
                for name, own in zip(names, maps, strict=False):
                    effect = (self._terms[name].basis @ own) @ sizes[key] * sigma * self._sd
                    pm.Deterministic(f"effect_{name}", effect, dims=f"{name}_level")
        return model

    def _exact(self, chosen: list[str]) -> float | None:
        groups = self._groups(chosen)
        known: list[Any] = [self._priors[key].known.parameters_if("invgamma") for key in groups]
        if not chosen or None in known:
            return None if chosen else self._null
        log_ratio = None
        if len(groups) > _FEW_TERMS and COVARIATES not in groups and self._strata:
            log_ratio = strata.log_bayes_factor(
                self._strata, [list(self._terms).index(x) for x in groups], self._df, known
            )
        if log_ratio is None:
            log_ratio = linear.anova(
                [self._block(*x) for x in groups.values()], self._effects, self._df, known
            )
        return None if log_ratio is None else self._null + log_ratio

    @cached_property
    def _strata(self) -> strata.Strata | None:
        blocks = list(self._blocks.values())
        return strata.strata_of(blocks, self._effects) if all(x.any() for x in blocks) else None
