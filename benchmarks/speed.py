"""Time and error of bfcompare beside its peers, on one thread, with warm caches."""

import numpy as np
import pandas as pd
import peers
from cases import from_command_line
from threadpoolctl import threadpool_limits

from bfcompare.present import plots


def measure(name, case, seeds):
    estimator = getattr(peers, name)
    estimator(case, 0)  # fills the caches
    return np.array([estimator(case, seed) for seed in range(1, seeds + 1)]).T


def rows(case, arguments):
    exact = case()[1]
    for name in ["bfcompare", *arguments.peers]:
        try:
            seconds, log_z = measure(
                name, case, arguments.seeds if name == "bfcompare" else arguments.peer_seeds
            )
        except NotImplementedError:
            continue
        exact = log_z.mean() if exact is None else exact  # with no known answer, ours stands in
        rmse = np.sqrt(np.mean((log_z - exact) ** 2))
        yield {
            "method": name,
            "seconds": seconds.mean(),
            "RMSE": rmse,
            "efficiency": 1 / (rmse**2 * seconds.mean()),
        }


def plot(table, path):
    ax = plots.axes(None)
    for _, pair in table[table["method"].isin(["bfcompare", "sample_smc"])].groupby("case"):
        ax.plot(pair["seconds"], pair["RMSE"], color="0.85", linewidth=0.8)
    for (method, own), look in zip(
        table.groupby("method", sort=False), plots.styles(), strict=False
    ):
        ax.plot(own["seconds"], own["RMSE"], label=method, **look | {"linestyle": "none"})
    ax.set(xscale="log", yscale="log", xlabel="CPU seconds", ylabel="error of log Z (RMSE)")
    plots.legend_above(ax, 4)
    ax.figure.savefig(path, dpi=130)


if __name__ == "__main__":
    cases, arguments = from_command_line(__doc__, seeds=20)
    found = []
    with threadpool_limits(1):
        for name, case in cases.items():
            own = list(rows(case, arguments))
            for row in own:
                found.append({"case": name, **row})
                print(
                    f"{name:24}{row['method']:16}{row['seconds']:8.3f} s  RMSE {row['RMSE']:<9.2g}"
                    f"efficiency {row['efficiency']:<9.2g}"
                    f"our share of its time {own[0]['seconds'] / row['seconds']:.2f}",
                    flush=True,
                )
    if arguments.plot:
        plot(pd.DataFrame(found), arguments.plot)
