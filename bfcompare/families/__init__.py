"""Ready-made hypotheses for common questions.

Each function returns a mapping from names to `Hypothesis` objects, to hand to ``bf.compare``. Each
hypothesis holds a real PyMC model, built when it is first needed. A prior is a ``pm.X.dist(...)``,
an expression in one, or a PreliZ or pymc-extras prior. A family knows its exact answer for the
priors that it recognises; any other goes to SMC.
"""

from bfcompare.families._anova import anova
from bfcompare.families._contingency import contingency
from bfcompare.families._correlation import correlation
from bfcompare.families._markov_order import markov_order
from bfcompare.families._multinomial import multinomial
from bfcompare.families._normal_mean import normal_mean
from bfcompare.families._poisson_rates import poisson_rates
from bfcompare.families._proportion import proportion
from bfcompare.families._regression import regression
from bfcompare.families._t_test import t_test, t_test_from_stats

__all__ = [
    "anova",
    "contingency",
    "correlation",
    "markov_order",
    "multinomial",
    "normal_mean",
    "poisson_rates",
    "proportion",
    "regression",
    "t_test",
    "t_test_from_stats",
]
