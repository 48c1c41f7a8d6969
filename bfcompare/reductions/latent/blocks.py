"""Find the small sets of predictors that a likelihood couples, such as one row's mean and scale.

Random subsets of the predictors are nudged. The slopes of a coupled set all change if any of its
members was nudged, and otherwise stay the same to the last bit, so they share a signature.
"""

from collections.abc import Callable

import numpy as np

from bfcompare.model.factors import Array

#: Each trial gives one bit of a signature, and nudges this share of the predictors by this much.
_TRIALS, _SHARE, _NUDGE = 62, 0.3, 1e-3
#: A larger set changes in nearly every trial, so its members are taken one by one.
_LARGEST = 8
#: How many entries to hold at once.
_AT_ONCE = 2_000_000


def coupled_sets(slopes: Callable[[Array], Array], at: Array) -> list[Array]:
    """For each size of set, a table with a row for each set. `at` is a column of predictors."""
    rng, signatures = np.random.default_rng(0), np.zeros(len(at), dtype=np.int64)
    for trials in np.array_split(
        np.arange(_TRIALS), min(_TRIALS, 1 + _TRIALS * len(at) // _AT_ONCE)
    ):
        nudges = rng.random((len(at), len(trials) + 1))
        nudges[:, 0] = 1
        found = slopes(at + _NUDGE * (np.abs(at) + 1) * np.where(nudges < _SHARE, 1 + nudges, 0))
        signatures |= (np.abs(found[:, 1:] - found[:, :1]) > 0) @ (1 << trials)
    _, sets, sizes = np.unique(signatures, return_inverse=True, return_counts=True)
    sizes = np.where((sizes[sets] > _LARGEST) | (signatures == 0), 1, sizes[sets])
    order = np.argsort(sets, kind="stable")
    return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
