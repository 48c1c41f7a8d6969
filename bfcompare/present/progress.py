"""A progress bar that appears only once a run has proved long."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

PATIENCE_SECONDS = 2.0


@contextmanager
def progress(label: str, *, show: bool) -> Iterator[Callable[[str, float], None]]:
    """Yields a function that takes what is being done and how much of it is done, from 0 to 1."""
    began = time.monotonic()
    bars: list[Progress] = []

    def report(activity: str, done: float) -> None:
        if not show or time.monotonic() < began + PATIENCE_SECONDS:
            return
        if not bars:
            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TimeElapsedColumn(),
            )
            bars.append(Progress(*columns, console=Console(stderr=True), transient=True))
            bars[0].add_task(label, total=1.001)  # never "finished", which would stop its clock
            bars[0].start()
        bars[0].update(bars[0].task_ids[0], description=f"{label}: {activity}", completed=done)

    try:
        yield report
    finally:
        for bar in bars:
            bar.stop()
