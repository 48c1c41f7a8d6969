"""Do Mendel's (1866) counts of four kinds of pea follow the ratio 9:3:3:1?"""

import numpy as np
import pymc as pm

import bfcompare as bf

KINDS = ["round yellow", "round green", "wrinkled yellow", "wrinkled green"]
COUNTS = np.array([315, 108, 101, 32])


def hypotheses():
    with pm.Model() as theory:
        pm.Multinomial("peas", COUNTS.sum(), np.array([9, 3, 3, 1]) / 16, observed=COUNTS)

    with pm.Model(coords={"kind": KINDS}) as anything:
        pm.Multinomial(
            "peas", COUNTS.sum(), pm.Dirichlet("p", np.ones(4), dims="kind"), observed=COUNTS
        )

    return {"9:3:3:1": theory, "any ratio": anything}


if __name__ == "__main__":
    print(bf.compare(hypotheses(), random_seed=1))
