"""Are the letters of a sequence independent, or does each depend on the one before?"""

import numpy as np
import pymc as pm
from scipy.special import betaln

import bfcompare as bf

LETTERS = "ABABBAAAAABBBABBBAAAA"
IS_B = np.array([letter == "B" for letter in LETTERS], dtype=int)


def uniform_bernoulli(outcomes):
    """The log probability of a sequence of 0s and 1s whose chance has a uniform prior."""
    return betaln(outcomes.sum() + 1, (1 - outcomes).sum() + 1)


def hypotheses():
    with pm.Model() as independent:
        pm.Bernoulli("letters", pm.Uniform("p"), observed=IS_B)

    previous, following = IS_B[:-1], IS_B[1:]
    with pm.Model(coords={"previous": ["A", "B"]}) as markov:
        pm.Bernoulli("first", pm.Uniform("p_first"), observed=IS_B[0])
        pm.Bernoulli("rest", pm.Uniform("p_after", dims="previous")[previous], observed=following)

    parts = IS_B[:1], following[previous == 0], following[previous == 1]
    return {
        "independent": bf.Hypothesis(independent, exact_log_z=uniform_bernoulli(IS_B)),
        "Markov": bf.Hypothesis(markov, exact_log_z=sum(map(uniform_bernoulli, parts))),
    }


if __name__ == "__main__":
    print(bf.compare(hypotheses(), random_seed=1))
