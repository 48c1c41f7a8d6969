"""Run independent tasks through joblib, so that its backends, Dask among them, apply."""

from collections.abc import Callable, Sequence

from bfcompare.present.progress import progress


def run_all[T](
    tasks: Sequence[Callable[[], T]], label: str, n_jobs: int | None, progressbar: bool
) -> list[T]:
    """Each task carries its own seed, so the results do not depend on where they run."""
    from joblib import Parallel, delayed  # slow to import

    results = []
    # Tasks take no arguments, which Dask would place on one worker and could lose with it.
    with progress(label, show=progressbar) as report:
        for result in Parallel(n_jobs, return_as="generator")(delayed(task)() for task in tasks):
            results.append(result)
            report(f"part {len(results)} of {len(tasks)}", len(results) / len(tasks))
    return results
