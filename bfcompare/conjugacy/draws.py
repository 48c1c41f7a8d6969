"""Hold posterior draws against a conjugate posterior."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import softmax

from bfcompare.conjugacy.polynomials import Array
from bfcompare.conjugacy.solution import Solved

#: Each distribution function is compared at these quantiles of the draws.
_LEVELS = np.linspace(0.02, 0.98, 25)


def p_value(solved: Solved, draws: Mapping[str, Array]) -> float:
    """The chance of a larger gap in any entry's distribution function, if the draws are right.

    It is the bound of Dvoretzky, Kiefer and Wolfowitz at the draws' effective size, times the
    number of entries. NaN if no variable has a known posterior. Draws have axes (chain, draw, ...).
    """
    from arviz_stats.base import array_stats  # slow to import

    bounds = []
    for name, cuts, expected in _expected(solved, draws):
        own = draws[name].astype(float)
        gaps = np.abs([(own <= cut).mean(axis=(0, 1)) for cut in cuts] - expected).max(axis=0)
        sizes = np.nan_to_num(
            array_stats.ess(own, chain_axis=0, draw_axis=1, method="mean"), nan=np.inf
        )
        bounds.append(
            np.ravel(2 * np.exp(-2 * np.minimum(sizes, own.shape[0] * own.shape[1]) * gaps**2))
        )
    return min(1.0, (every := np.concatenate(bounds)).min() * len(every)) if bounds else np.nan


def _expected(solved: Solved, draws: Mapping[str, Array]) -> Iterator[tuple[str, Array, Array]]:
    """For each variable, some points and the posterior's probability at or below each."""
    states, shares = solved.states, softmax(solved.logs)
    each: list[Array]
    for name in draws:
        cuts = np.quantile(draws[name].astype(float), _LEVELS, axis=(0, 1), method="lower")
        if name in states[0].values:
            each = [state.values[name] <= cuts for state in states]
        elif all(name in (state.cut or {}) for state in states):
            each = [(state.cut or {})[name](cuts) / (state.inside or 1) for state in states]
        elif all(name in state.posterior and not state.restricted for state in states):
            each = [state.posterior[name].tails(cuts)[0] for state in states]
        else:
            continue
        yield name, cuts, np.tensordot(shares, np.array(each, dtype=float), 1)
