"""Keep the running sums of a random walk sparse.

Written in its steps, every position of a walk depends on all the steps before it. Written in its
positions, each step is a difference of two, and their running sum telescopes.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bfcompare.compiler.kernels import Array

#: A sum below this share of the last thing added to it has cancelled.
_CANCELLED = 1e-12


def differences(
    steps: sparse.csr_array, unknowns: Array, which: Array, runs: Array, size: int
) -> sparse.csr_array:
    """A unit triangular change of the unknowns that makes these steps telescope, where they can.

    The rows of `steps` are summed along each of the `runs`. Its columns are terms, each one of the
    `size` unknowns times a factor. An unknown is linked to the one before it in its run that has
    the same factor, unless the steps cancel it already.
    """
    entries = steps[runs.ravel()].tocoo()
    run, place = np.divmod(entries.row, runs.shape[1])
    _, first, term = np.unique(
        run * steps.shape[1] + entries.col, return_index=True, return_inverse=True
    )
    totals = np.bincount(term, entries.data)
    lasting = np.abs(totals) > _CANCELLED * np.abs(entries.data[first])
    once = first[lasting & (np.bincount(term) == 1)]
    once = once[unknowns[entries.col[once]] < size]
    factor = which[entries.col[once]]
    order = np.lexsort([place[once], factor, run[once]])
    before, after = once[order[:-1]], once[order[1:]]
    earlier, later = unknowns[entries.col[before]], unknowns[entries.col[after]]
    linked = (
        (np.diff(factor[order]) == 0)
        & (run[before] == run[after])
        & (place[before] < place[after])
        & (earlier < later)
    )
    _, links = np.unique(later[linked], return_index=True)
    links = np.flatnonzero(linked)[links]
    ratios = entries.data[before[links]] / entries.data[after[links]]
    below = sparse.csr_array((ratios, (later[links], earlier[links])), (size, size))
    return sparse.eye_array(size, format="csr") - below


def running_sums(
    steps: sparse.csr_array, runs: Array, require_room: Callable[[int], None]
) -> sparse.csr_array:
    """The running sums of rows along each run, in time that grows with the result alone."""
    entries = steps[runs.ravel()].tocsc().tocoo()  # column by column, and in order along the runs
    run, length = entries.row // runs.shape[1], runs.shape[1]
    starts = np.diff(entries.col.astype(int) * len(runs) + run, prepend=-1) != 0
    sums = _sums_from(np.flatnonzero(starts), entries.data)
    until = np.where(np.append(starts[1:], True), (run + 1) * length, np.roll(entries.row, -1))
    counts = np.where(np.abs(sums) > _CANCELLED * np.abs(entries.data), until - entries.row, 0)
    require_room(counts.sum())
    rows = np.repeat(entries.row - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    places = runs.ravel()[rows], entries.col.repeat(counts)
    return sparse.csr_array((sums.repeat(counts), places), steps.shape)


def _sums_from(starts: Array, values: Array) -> Array:
    """Running sums that begin again at each start, so that one's rounding spares the next."""
    sums, lengths = np.empty(len(values)), np.diff(starts, append=len(values))
    for length in np.unique(lengths):
        alike = starts[lengths == length, None] + np.arange(length)
        sums[alike] = values[alike].cumsum(axis=1)
    return sums
