"""Is there a peak above a falling background? The counts are simulated, with a peak at 6.

Its position is unknown, so the Bayes factor pays for every place where the peak might have been:
the look-elsewhere effect needs no correction. There is no closed form.
"""

import arviz as az
import numpy as np
import pymc as pm

import bfcompare as bf

ENERGY = np.linspace(0.1, 10, 50)
WIDTH = 0.25


def peak(position):
    return np.exp(-0.5 * ((ENERGY - position) / WIDTH) ** 2)


COUNTS = np.random.RandomState(1).poisson(60 * np.exp(-ENERGY / 5) + 15 * peak(6.0))


def background():
    return pm.LogNormal("level", np.log(50), 1) * pm.math.exp(
        -ENERGY / pm.LogNormal("decay", 1.5, 0.5)
    )


def hypotheses():
    with pm.Model() as nothing:
        pm.Poisson("counts", background(), observed=COUNTS)

    with pm.Model() as signal:
        bump = pm.HalfNormal("height", 20) * peak(pm.Uniform("position", 0, 10))
        pm.Poisson("counts", background() + bump, observed=COUNTS)

    return {"background": nothing, "signal": signal}


if __name__ == "__main__":
    result = bf.compare(hypotheses(), random_seed=1)
    print(result, az.summary(result["signal"].idata, var_names=["position", "height"]), sep="\n\n")
