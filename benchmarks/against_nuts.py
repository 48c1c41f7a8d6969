"""Time the Bayes factor against NUTS's fit alone, and hold our draws against NUTS's.

Each run has a process of its own, with one thread and empty caches, as a new model would. NUTS is
nutpie, with 4 chains of 1,000 draws after 1,000 of tuning.
"""

import os
import resource
import tempfile
import time

import numpy as np
import pandas as pd
from cases import from_command_line
from joblib.externals.loky import ProcessPoolExecutor


def ours(model):
    import bfcompare as bf

    found = bf.evidence(model, random_seed=1, progressbar=False)
    return found.idata, {"log_z": found.log_z, "mcse": found.mcse, "reliable": found.reliable}


def nuts(model):
    import nutpie

    compiled = nutpie.compile_pymc_model(model)
    idata = nutpie.sample(
        compiled, chains=4, cores=1, tune=1000, draws=1000, seed=1, progress_bar=False
    )
    return idata, {"divergences": int(idata.sample_stats["diverging"].sum())}


def measured(fit, case):
    """The figures of one fit, and the mean, deviation and error of the mean of every value."""
    import arviz as az

    (model, exact), began = case(), time.process_time()
    idata, figures = fit(model)
    figures |= {
        "seconds": time.process_time() - began,
        "GB": resource.getrusage(0).ru_maxrss / 1e6,
        "exact": exact,
    }
    draws = idata.posterior.to_dataset()[[rv.name for rv in model.free_RVs]]
    parts = draws.mean(["chain", "draw"]), draws.std(["chain", "draw"]), az.mcse(draws)
    return figures, np.array([np.hstack([x[name].values.ravel() for name in draws]) for x in parts])


def in_a_new_process(fit, case):
    with tempfile.TemporaryDirectory() as empty:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={empty}", "NUMBA_CACHE_DIR": empty}
        with ProcessPoolExecutor(1, env=os.environ | caches | {"OMP_NUM_THREADS": "1"}) as pool:
            return pool.submit(measured, fit, case).result()


def row(case):
    own, (mean, deviation, error) = in_a_new_process(ours, case)
    other, (their_mean, their_deviation, their_error) = in_a_new_process(nuts, case)
    z = (mean - their_mean) / np.hypot(error, their_error)
    return {
        "seconds": round(own["seconds"], 1),
        "NUTS": round(other["seconds"], 1),
        "share": round(own["seconds"] / other["seconds"], 2),
        "GB": round(own["GB"], 2),
        "off": round(own["log_z"] - (own["exact"] or np.nan), 4),
        "mcse": round(own["mcse"], 4),
        "reliable": own["reliable"],
        "RMS z of means": round(np.sqrt(np.nanmean(z**2)), 2),
        "median ratio of deviations": round(np.nanmedian(deviation / their_deviation), 3),
        "divergences": other["divergences"],
    }


if __name__ == "__main__":
    cases, _ = from_command_line(__doc__, seeds=1)
    for index, (name, case) in enumerate(cases.items()):
        print(pd.DataFrame(row(case), index=[name]).to_csv(header=not index), end="", flush=True)
