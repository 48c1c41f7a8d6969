"""A density with a known integral and posterior, and what the sampler's tests share."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bfcompare.smc.kernels import Particles
from bfcompare.smc.proposal.fit import Proposal
from bfcompare.smc.proposal.mixture import Mixture, width_floors
from bfcompare.smc.work import Work, unreported


@dataclass(frozen=True)
class Toy:
    """A standard normal prior, and one observation of each coordinate with normal noise."""

    dimension: int = 2
    observed: float = 1.0
    noise: float = 0.5
    #: The likelihood is zero where the first coordinate is below this.
    wall: float = -np.inf

    cost = 10.0
    calls = 10
    noisy = False
    marginal = False
    differentiable = True
    foreign = False
    unimodal = True
    relaxed = None
    swaps = ()

    @property
    def discrete(self):
        return np.zeros(self.dimension, dtype=bool)

    @property
    def angles(self):
        return self.discrete

    def in_order(self, points):
        return points

    def __call__(self, points):
        ratio = _log_normal(points, self.observed, self.noise)
        return _log_normal(points, 0, 1), np.where(points[0] < self.wall, -np.inf, ratio)

    def draw(self, count, rng):
        return rng.standard_normal((self.dimension, count))

    def gradient(self, points, base_power):
        return (self.observed - points) / self.noise**2 - base_power * points

    def with_gradient(self, points, base_power=1.0):
        base, ratio = self(points)
        return ratio + base_power * base, self.gradient(points, base_power)

    def rounds_to_zero(self, inside, outside):
        return np.zeros(inside.shape[1], dtype=bool)

    def tempered(self, temperature=1.0):
        """The distribution of each coordinate at this temperature, if there is no wall."""
        precision = temperature / self.noise**2
        return stats.norm(self.observed * precision / (1 + precision), (1 + precision) ** -0.5)

    def exact_particles(self, count, rng, temperature=1.0):
        points = self.tempered(temperature).rvs((self.dimension, count), random_state=rng)
        return Particles(points, *self(points))

    @property
    def log_z(self):
        each = stats.norm.logpdf(self.observed, 0, np.hypot(1, self.noise))
        return self.dimension * each + self.tempered().logsf(self.wall)


def _log_normal(x, mean, sd):
    return (-0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))).sum(axis=0)


def work_on(density):
    return Work(density, unreported, None)


def lopsided_mixture(dimension, components=2):
    """Overlapping, correlated components that fit no target, with real weight on every width."""
    means = np.outer([0.2, 1.3], np.ones(dimension))
    factor = np.eye(dimension) + 0.3 * np.tri(dimension, k=-1)
    factors = np.array([0.8 * factor, 0.5 * factor])
    weights, widths = np.array([0.7, 0.3])[:components], width_floors(dimension)
    return Mixture(
        weights / weights.sum(), means[:components], factors[:components], widths / widths.sum()
    )


def poor_proposal(dimension, components=2):
    return Proposal((), lopsided_mixture(dimension, components))


def assert_mean(values, expected, cap):
    """Along the last axis, within four standard errors. The cap stops noise from passing."""
    values = np.asarray(values, dtype=float)
    error = values.std(axis=-1, ddof=1) / np.sqrt(values.shape[-1])
    np.testing.assert_array_less(error, cap)
    np.testing.assert_array_less(abs(values.mean(axis=-1) - expected), 4 * error + 1e-12)
