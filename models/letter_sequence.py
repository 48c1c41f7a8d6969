"""Are the letters of a sequence independent, or does each depend on the one before?"""

import numpy as np
import pymc as pm

import bfcompare as bf

LETTERS = "ABABBAAAAABBBABBBAAAA"
IS_B = np.array([letter == "B" for letter in LETTERS], dtype=int)


def hypotheses():
    with pm.Model() as independent:
        pm.Bernoulli("letters", pm.Uniform("p"), observed=IS_B)

    previous, following = IS_B[:-1], IS_B[1:]
    with pm.Model(coords={"previous": ["A", "B"]}) as markov:
        pm.Bernoulli("first", pm.Uniform("p_first"), observed=IS_B[0])
        pm.Bernoulli("rest", pm.Uniform("p_after", dims="previous")[previous], observed=following)

    return {"independent": independent, "Markov": markov}


if __name__ == "__main__":
    print(bf.compare(hypotheses(), random_seed=1))
