"""Make each coordinate's own distribution more nearly normal, by bending each of its tails.

The log of a rate or a scale has an exponential tail on one side, where a Gaussian is far too thin,
and a short one on the other. A long tail is ``y + bend * y**2`` of a normal y. A short one is the
inverse of that, so the two join smoothly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bfcompare.smc import tuning
from bfcompare.smc.sample import Array


@dataclass(frozen=True)
class Margins:
    """Each field is a column. A bend below zero shortens its tail."""

    centre: Array
    spread: Array
    left: Array
    right: Array

    def backward(self, y: Array) -> tuple[Array, Array, Array]:
        """The points, their derivatives, and the derivatives of the logs of those."""
        bent, rise, change = _bent(np.abs(y), np.where(y < 0, self.left, self.right))
        return (
            self.centre + self.spread * np.copysign(bent, y),
            self.spread * rise,
            np.sign(y) * change,
        )

    def forward(self, points: Array) -> Array:
        x = (points - self.centre) / self.spread
        return np.copysign(_bent(np.abs(x), -np.where(x < 0, self.left, self.right))[0], x)


def _bent(y: Array, bend: Array) -> tuple[Array, Array, Array]:
    longer, shorter = np.maximum(bend, 0), np.maximum(-bend, 0)
    root, rise = np.sqrt(1 + 4 * shorter * y), 1 + 2 * longer * y
    return (
        2 * y * (1 + longer * y) / (1 + root),
        rise / root,
        2 * (longer / rise - shorter / root**2),
    )


def fit_margins(points: Array, fallback: Array) -> Margins:
    """By regression of sorted draws on normal scores. `fallback` is a spread to fall back on."""
    count = points.shape[1]
    scores = ndtri((np.arange(count) + 0.5) / count)
    design = np.array(
        [np.ones(count), scores, -(np.minimum(scores, 0) ** 2), np.maximum(scores, 0) ** 2]
    )
    fitted = np.sort(points, axis=1) @ np.linalg.pinv(design)
    deviation = points.std(axis=1, keepdims=True)
    deviation = np.where(deviation > 0, deviation, fallback)
    spread = np.maximum(fitted[:, [1]], tuning.LEAST_CENTRAL_SPREAD * deviation)
    left, right = (fitted[:, [side]] / spread for side in (2, 3))

    # Skew is measured far better than the weight of both tails, so each is shrunk by its own noise.
    skew, weight = (
        x * (1 - noise**2 / count / np.maximum(x**2, 1e-12)).clip(0)
        for x, noise in zip(
            ((right - left) / 2, (right + left) / 2), tuning.BEND_NOISE, strict=True
        )
    )
    left, right = (_as_a_bend(x) for x in (weight - skew, weight + skew))
    shape = np.where(
        scores < 0, -_bent(-scores.clip(max=0), left)[0], _bent(scores.clip(0), right)[0]
    )
    spread = deviation / shape.std(axis=1, keepdims=True)
    return Margins(
        points.mean(axis=1, keepdims=True) - spread * shape.mean(axis=1, keepdims=True),
        spread,
        left,
        right,
    )


def _as_a_bend(curvature: Array) -> Array:
    """A short tail's bend is the one that matches the parabola at one and a half deviations."""
    curvature = curvature.clip(*tuning.BEND_LIMITS)
    return curvature / np.minimum(1 + 1.5 * curvature, 1) ** 2
