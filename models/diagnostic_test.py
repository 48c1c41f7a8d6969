"""One positive test for a rare disease: strong evidence, a low probability, and a clear decision.

The figures are illustrative.
"""

import pymc as pm

import bfcompare as bf

SENSITIVITY, SPECIFICITY = 0.95, 0.98
BASE_RATE = {"ill": 0.005, "well": 0.995}
LOSS = {
    "treat": {"ill": 5, "well": 20},
    "test again": {"ill": 12, "well": 2},
    "send home": {"ill": 100, "well": 0},
}


def hypotheses():
    with pm.Model() as ill:
        pm.Bernoulli("positive", SENSITIVITY, observed=1)

    with pm.Model() as well:
        pm.Bernoulli("positive", 1 - SPECIFICITY, observed=1)

    return {"ill": ill, "well": well}


if __name__ == "__main__":
    result = bf.compare(hypotheses(), prior_probs=BASE_RATE)
    print(result, result.decide(LOSS), sep="\n\n")
