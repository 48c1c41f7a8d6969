"""Give each of a coordinate's many needles a stretch of the normal that matches its mass.

A period or a position can have thousands of peaks, which no mixture could cover one by one. Its
distribution function, followed by the normal quantile function, closes the gaps between them. That
function blends the sample's, the prior's, and a scan's, which sees peaks that the sample lacks.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bfcompare.smc import tuning
from bfcompare.smc.sample import Array, Sample

#: For a coordinate: the edges of some cells, and the mass that a scan found in each.
type Profile = tuple[Array, Array]


@dataclass(frozen=True)
class Comb:
    """For each row, knots between which the map is linear. The end pieces go on for ever."""

    knots: Mapping[int, tuple[Array, Array]]

    def forward(self, x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return _through(x, self.knots)

    def backward(self, y: Array) -> tuple[Array, Array]:
        x, log_jacobian = _through(y, {row: (b, a) for row, (a, b) in self.knots.items()})
        return x, -log_jacobian


def _through(points: Array, knots: Mapping[int, tuple[Array, Array]]) -> tuple[Array, Array]:
    moved, total = points.copy(), np.zeros(points.shape[1])
    for row, (before, after) in knots.items():
        piece = before[1:-1].searchsorted(points[row])
        slopes = (after[piece + 1] - after[piece]) / (before[piece + 1] - before[piece])
        moved[row] = after[piece] + slopes * (points[row] - before[piece])
        total += np.log(slopes)
    return moved, total


def fit_comb(sample: Sample, profiles: Mapping[int, Profile]) -> Comb | None:
    return (
        Comb({row: _knots(sample, row, *own) for row, own in profiles.items()})
        if profiles
        else None
    )


def _knots(sample: Sample, row: int, edges: Array, scanned: Array) -> tuple[Array, Array]:
    counted = np.bincount(
        edges[1:-1].searchsorted(sample.points[row]), sample.weights, len(scanned)
    )
    # The more draws there are for each cell that matters, the more the sample knows than the scan.
    cells = 1 / np.square(scanned).sum()
    trust = min(sample.ess / (sample.ess + tuning.DRAWS_PER_CELL * cells), tuning.MOST_COMB_TRUST)
    masses = trust * counted + (1 - trust) * scanned + tuning.COMB_FLOOR / len(scanned)
    below = np.append(0, masses.cumsum()) / masses.sum()
    scores = ndtri(tuning.COMB_TAIL + (1 - 2 * tuning.COMB_TAIL) * below)
    reach = np.ptp(edges)
    return np.r_[edges[0] - reach, edges, edges[-1] + reach], np.r_[
        scores[0] - 1, scores, scores[-1] + 1
    ]
