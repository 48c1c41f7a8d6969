"""Does the stated error describe the real one? Run many seeds on cases with exact answers."""

import numpy as np
import pandas as pd
from cases import from_command_line
from joblib import Parallel, delayed

import bfcompare as bf


def one_run(case, seed):
    model, exact = case()
    found = bf.evidence(model, random_seed=seed, progressbar=False)
    return {"error": found.log_z - exact, "mcse": found.mcse, "reliable": found.reliable}


def summary(runs):
    rmse = np.sqrt(np.mean(runs["error"] ** 2))
    return {
        "covered by 2 errors": f"{np.mean(runs['error'].abs() <= 2 * runs['mcse']):.1%}",
        "RMSE": f"{rmse:.2g}",
        "mean z": f"{np.mean(runs['error'] / runs['mcse']):+.2f}",
        "mean stated / RMSE": f"{runs['mcse'].mean() / rmse:.2f}",
        "worst z": f"{np.max(runs['error'].abs() / runs['mcse']):.1f}",
        "unreliable": int((~runs["reliable"]).sum()),
    }


if __name__ == "__main__":
    cases, arguments = from_command_line(__doc__, seeds=200)
    with Parallel(n_jobs=-1) as parallel:
        runs = {
            name: pd.DataFrame(parallel(delayed(one_run)(case, s) for s in range(arguments.seeds)))
            for name, case in cases.items()
        }
    runs["pooled"] = pd.concat(runs.values())
    print(pd.DataFrame({name: summary(table) for name, table in runs.items()}).T.to_string())
