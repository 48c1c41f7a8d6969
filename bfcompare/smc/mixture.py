"""A mixture of Gaussians, each on a ladder of scales that gives it heavy tails.

A ladder does the job of a Student-t's tail, but it is quicker to draw from, and the weights of its
rungs can follow the target's own tail in any dimension.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bfcompare.smc.sample import Array

#: Log scales, in standard deviations of a Gaussian's log radius.
_RUNGS = np.array([-1.0, 0.0, 1.0, 2.0, 4.0, 8.0, 16.0])
#: The least weight on each rung. It keeps importance weights bounded where no particle has been.
FLOORS = np.array([0.001, 0.05, 0.01, 0.008, 0.004, 0.002, 0.001])


@dataclass(frozen=True)
class Mixture:
    """A label picks a component and a rung: ``label = component * len(FLOORS) + rung``."""

    weights: Array
    means: Array
    #: Lower Cholesky factors of the covariances.
    factors: Array
    rung_weights: Array

    def draw(self, selector: Array, noise: Array) -> Array:
        """Points from uniform selectors and standard normal noise."""
        return self.place(self.label(selector), noise)

    def label(self, selector: Array) -> Array:
        return self._cumulative[:-1].searchsorted(selector)

    def central_labels(self, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(len(self.weights), count, p=self.weights) * len(FLOORS) + 1

    def place(self, labels: Array, noise: Array) -> Array:
        components, rungs = np.divmod(labels, len(FLOORS))
        noise = noise * self._scales[rungs]
        if len(self.weights) == 1:
            points = self.factors[0] @ noise
            points += self.means.T
            return points
        for index, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            members = np.flatnonzero(components == index)
            noise[:, members] = factor @ noise[:, members] + mean[:, None]
        return noise

    def centres(self, labels: Array) -> Array:
        return self.means[labels // len(FLOORS)].T

    def distances(self, points: Array) -> Array:
        """Squared Mahalanobis distances, a row for each component."""
        inverses, offsets = self._whitening
        white = inverses @ points
        white -= offsets
        white = white.reshape(*self.means.shape, -1)
        return np.einsum("kdn,kdn->kn", white, white)

    def log_components(self, points: Array) -> Array:
        """The log of each component's weight times its density on the middle rung."""
        return self._log_heights[:, None] - 0.5 * self.distances(points)

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density, and the unnormalised probability of each label given each point."""
        log_rungs = np.log(self.rung_weights) - len(points) * np.log(self._scales)
        table = self.distances(points)[:, None] * (-0.5 / self._scales**2)[:, None]
        table += (self._log_heights[:, None] + log_rungs)[..., None]
        table = table.reshape(-1, points.shape[1])
        top = table.max(axis=0)
        table -= top
        np.exp(np.maximum(table, -100, out=table), out=table)  # underflow is slow
        return top + np.log(table.sum(axis=0)), table

    @cached_property
    def _scales(self) -> Array:
        return np.exp(_RUNGS / np.sqrt(2 * self.means.shape[1]))

    @cached_property
    def _cumulative(self) -> Array:
        return np.outer(self.weights, self.rung_weights).cumsum()

    @cached_property
    def _log_heights(self) -> Array:
        widths = np.sqrt(2 * np.pi) * np.diagonal(self.factors, axis1=1, axis2=2)
        return np.log(self.weights) - np.log(widths).sum(axis=1)

    @cached_property
    def _whitening(self) -> tuple[Array, Array]:
        inverses = np.linalg.inv(self.factors)
        return np.vstack(inverses), np.vstack(inverses @ self.means[..., None])
