"""Does aspirin change the risk of stroke? Totals from the Physicians' Health Study."""

import pymc as pm

import bfcompare as bf

STROKES, MEN = [119, 98], [11_037, 11_034]


def hypotheses(a=1.0, b=1.0):
    """Each risk has a Beta(a, b) prior."""
    with pm.Model() as same:
        pm.Binomial("strokes", MEN, pm.Beta("shared_risk", a, b), observed=STROKES)

    with pm.Model(coords={"arm": ["aspirin", "placebo"]}) as different:
        pm.Binomial("strokes", MEN, pm.Beta("risk", a, b, dims="arm"), observed=STROKES)

    return {"same risk": same, "different risks": different}


if __name__ == "__main__":
    print(bf.compare(hypotheses(), random_seed=1))
    print("\nUniform priors expect risks near 50%. With priors that expect about 1%:\n")
    print(bf.compare(hypotheses(2, 200), random_seed=1))
