"""Normal linear models for any subset of a design's terms."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm

from bfcompare.errors import ModelError
from bfcompare.exact import linear
from bfcompare.families.common import data, studentised
from bfcompare.families.common.data import Array
from bfcompare.families.common.formulas import Predictors
from bfcompare.families.common.priors import as_g_prior, as_prior, inverse_gamma
from bfcompare.model.hypothesis import Hypothesis, Source


class LinearModels:
    def __init__(self, design: Predictors, g: Any, prior: Any) -> None:
        if g is not None and prior is not None:
            raise ModelError("Give either g or prior: each is a whole prior for the slopes.")
        self._design, self._rows = design, len(design.response)
        self._slope_prior = None if prior is None else as_prior(prior)
        self._fixed_g = data.positive("g", g) if isinstance(g, Real) else None
        self._g = (
            inverse_gamma(0.5, self._rows / 16)
            if g is None or self._fixed_g
            else as_g_prior(g, "g")
        )
        self._spreads = design.matrix.std(axis=0, ddof=1)
        centred = design.response - design.response.mean()
        self.root, self.effects, self.df, self._sd = studentised.rotated(
            design.matrix / self._spreads, centred
        )

    @property
    def has_exact(self) -> bool:
        return not self._slope_prior and bool(self._g.known.parameters_if("invgamma"))

    def log_bayes_factors(self, unexplained: Array, columns: Array) -> Array:
        """Against the intercept alone, from one minus R squared and the number of columns."""
        if self._fixed_g:
            return linear.fixed_g(unexplained, self._rows, columns, np.log(self._fixed_g))
        return linear.mixed_g(unexplained, self._rows, columns, *self._g.known.parameters)

    def hypothesis(self, terms: Sequence[str]) -> Hypothesis:
        chosen = self._design.columns_of(terms)
        null = studentised.null_log_density(self.effects, self.df)

        def exact() -> float | None:
            if not (terms and self.has_exact):
                return None if terms else null
            axes = np.linalg.qr(self.root[:, chosen]).Q
            left = self.effects - axes @ (axes.T @ self.effects)
            unexplained = (self.df + left @ left) / (self.df + self.effects @ self.effects)
            return null + self.log_bayes_factors(unexplained[None], chosen.sum(keepdims=True))[0]

        source = Source("linear model", data.fingerprint(self._design.response), relative=True)
        return Hypothesis(
            lambda: self._model(chosen), exact_log_z=exact, log_jacobian=-null, source=source
        )

    def _model(self, chosen: Array) -> pm.Model:
        root, count = self.root[:, chosen], int(chosen.sum())
        with pm.Model(
            model=None, coords={"predictor": np.array(self._design.columns)[chosen]}
        ) as model:
            if not count:
                studentised.observe("effects", self.effects, self.df, None)
                return model
            if self._slope_prior:
                standardised = self._slope_prior.variable("standardised", count, dims="predictor")
            else:
                scale = pm.math.sqrt(self._fixed_g or self._g.variable("g"))
                whitened = pm.Normal("whitened", 0, scale, shape=count)
                standardised = np.linalg.inv(np.linalg.qr(root, mode="r")) @ whitened
            sigma = studentised.observe("effects", self.effects, self.df, root @ standardised)
            sigma = pm.Deterministic("sigma", sigma * self._sd)
            pm.Deterministic(
                "slopes", standardised * sigma / self._spreads[chosen], dims="predictor"
            )
        return model
