"""Is the mean of eight measurements zero? Their standard deviation is known to be 1."""

import numpy as np
import pymc as pm

import bfcompare as bf

X = np.array([0.8, -0.4, 0.1, 0.0, 1.2, 0.8, 1.0, 0.9])


def hypotheses(prior_sd=1.0):
    with pm.Model() as null:
        pm.Normal("x", 0, 1, observed=X)

    with pm.Model() as effect:
        pm.Normal("x", pm.Normal("mu", 0, prior_sd), 1, observed=X)

    return {"null": null, "effect": effect}


def cauchy_effect():
    """The same question under a prior with no closed form."""
    with pm.Model() as model:
        pm.Normal("x", pm.Cauchy("mu", 0, 0.707), 1, observed=X)
    return model


if __name__ == "__main__":
    result = bf.compare(hypotheses(), random_seed=1)
    print(result, result.bayes_factor("effect", over="null"), sep="\n\n")

    print("\nWith a Cauchy prior, checked by quadrature:\n")
    swapped = hypotheses() | {"effect": cauchy_effect()}
    print(bf.compare(swapped, random_seed=1).bayes_factor("effect", over="null"), end="\n\n")
    print(bf.validate(swapped, random_seed=1))
