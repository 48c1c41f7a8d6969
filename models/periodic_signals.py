"""How many periodic signals does a simulated, unevenly sampled series hold? It has two."""

import numpy as np
import pymc as pm

import bfcompare as bf

RNG = np.random.default_rng(0)
TIMES = np.sort(RNG.uniform(0, 60, 50))
SERIES = (
    1.5 * np.sin(2 * np.pi * TIMES / 7.3) + np.cos(2 * np.pi * TIMES / 2.9) + RNG.normal(0, 0.7, 50)
)


def signals(count):
    """Each has a period that is uniform in its log, and a normal amplitude of sine and cosine."""
    with pm.Model() as model:
        mean = 0
        if count:
            period = pm.math.exp(pm.Uniform("log_period", np.log(2), np.log(30), shape=count))
            angles = 2 * np.pi * TIMES[:, None] / period
            sines, cosines = (
                pm.Normal("sine", 0, 1, shape=count),
                pm.Normal("cosine", 0, 1, shape=count),
            )
            mean = (sines * pm.math.sin(angles) + cosines * pm.math.cos(angles)).sum(axis=1)
        pm.Normal("series", mean, 0.7, observed=SERIES)
    return model


def hypotheses():
    return {name: signals(count) for count, name in enumerate(["none", "one", "two", "three"])}


if __name__ == "__main__":
    result = bf.compare(hypotheses(), target_mcse=0.02, random_seed=1)
    print(result)
