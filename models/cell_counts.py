"""Does a treatment change the rate at which cells are counted?"""

import numpy as np
import pymc as pm
from scipy.special import gammaln

import bfcompare as bf

CONTROL = np.array([204, 215, 182, 225, 207, 188, 205, 227, 190, 211, 196, 203])
TREATED = np.array([211, 233, 244, 241, 195, 252, 238, 249, 220, 213])
PRIOR_PROBS = {"one rate": 0.75, "two rates": 0.25}


def gamma_poisson(counts, shape, rate):
    """The log marginal likelihood of Poisson counts that share one rate with a gamma prior."""
    prior = shape * np.log(rate) - gammaln(shape)
    posterior = (shape + counts.sum()) * np.log(rate + len(counts)) - gammaln(shape + counts.sum())
    return prior - posterior - gammaln(counts + 1).sum()


def hypotheses(shape=4.0, rate=0.02):
    with pm.Model() as one_rate:
        shared = pm.Gamma("shared", shape, rate)
        pm.Poisson("control", shared, observed=CONTROL)
        pm.Poisson("treated", shared, observed=TREATED)

    with pm.Model(coords={"group": ["control", "treated"]}) as two_rates:
        rates = pm.Gamma("rates", shape, rate, dims="group")
        pm.Deterministic("ratio", rates[1] / rates[0])
        pm.Poisson("control", rates[0], observed=CONTROL)
        pm.Poisson("treated", rates[1], observed=TREATED)

    pooled = gamma_poisson(np.concatenate([CONTROL, TREATED]), shape, rate)
    apart = gamma_poisson(CONTROL, shape, rate) + gamma_poisson(TREATED, shape, rate)
    return {
        "one rate": bf.Hypothesis(one_rate, exact_log_z=pooled),
        "two rates": bf.Hypothesis(two_rates, exact_log_z=apart),
    }


if __name__ == "__main__":
    result = bf.compare(hypotheses(), prior_probs=PRIOR_PROBS, random_seed=1)
    print(result, end="\n\n")
    print(result.prior_odds("two rates", over="one rate"))
    print(result.bayes_factor("two rates", over="one rate"))
    print(result.posterior_odds("two rates", over="one rate"), end="\n\n")
    print(result.decide())
