"""Does a treatment change the rate at which cells are counted?"""

import numpy as np
import pymc as pm

import bfcompare as bf

CONTROL = np.array([204, 215, 182, 225, 207, 188, 205, 227, 190, 211, 196, 203])
TREATED = np.array([211, 233, 244, 241, 195, 252, 238, 249, 220, 213])
PRIOR_PROBS = {"one rate": 0.75, "two rates": 0.25}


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

    return {"one rate": one_rate, "two rates": two_rates}


if __name__ == "__main__":
    result = bf.compare(hypotheses(), prior_probs=PRIOR_PROBS, random_seed=1)
    print(result, end="\n\n")
    print(result.prior_odds("two rates", over="one rate"))
    print(result.bayes_factor("two rates", over="one rate"))
    print(result.posterior_odds("two rates", over="one rate"), end="\n\n")
    print(result.decide())
