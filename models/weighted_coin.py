"""Four heads in six flips: is the coin fair, weighted two to one, or weighted in any way?"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bfcompare as bf

FLIPS = np.array([1, 1, 0, 1, 0, 1])


def hypotheses():
    with pm.Model() as fair:
        pm.Bernoulli("flips", 0.5, observed=FLIPS)

    with pm.Model() as two_to_one:
        p = pm.Deterministic("p", pt.as_tensor([1 / 3, 2 / 3])[pm.Bernoulli("favours_heads", 0.5)])
        pm.Bernoulli("flips", p, observed=FLIPS)

    with pm.Model() as any_weight:
        pm.Bernoulli("flips", pm.Uniform("p", 0, 1), observed=FLIPS)

    return {"fair": fair, "two to one": two_to_one, "any weight": any_weight}


if __name__ == "__main__":
    print(bf.compare(hypotheses(), random_seed=1))
