"""Simulated models with many latent values, and their log marginal likelihoods by brute force.

Each answer integrates the latent values by algebra or on a grid, and the scales on another grid.
"""

from functools import cache, partial

import numpy as np
import pymc as pm
from scipy import sparse, special, stats

#: With this many degrees of freedom a Student-t is normal, but cannot be integrated out as one.
NEARLY_NORMAL = 1e8


def log_half_normal(log_sd):
    return stats.halfnorm.logpdf(np.exp(log_sd)) + log_sd


def on_a_grid(log_density, centre, reach, points=41):
    """The log integral over a box, whose axes are passed as arrays that broadcast."""
    axes = [np.linspace(c - r, c + r, points) for c, r in zip(centre, reach, strict=True)]
    logs = log_density(*np.meshgrid(*axes, indexing="ij", sparse=True))
    return special.logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes)


@cache
def _crossed_data(subjects, items):
    rng = np.random.default_rng(0)
    y = 1 + 0.6 * rng.normal(size=(subjects, 1)) + 0.3 * rng.normal(size=items)
    y = y + rng.normal(size=y.shape)
    rows, columns = y.mean(axis=1, keepdims=True) - y.mean(), y.mean(axis=0) - y.mean()

    def log_density(of_subjects, of_items, of_noise):
        """In a balanced design the sums of squares are independent, each with its own variance."""
        a, b, noise = (
            items * np.exp(2 * of_subjects),
            subjects * np.exp(2 * of_items),
            np.exp(2 * of_noise),
        )
        strata = [
            (1, y.size * y.mean() ** 2, noise + a + b + 4 * y.size),
            (subjects - 1, items * np.sum(rows**2), noise + a),
            (items - 1, subjects * np.sum(columns**2), noise + b),
            ((subjects - 1) * (items - 1), np.sum((y - y.mean() - rows - columns) ** 2), noise),
        ]
        log_likelihood = sum(
            -(n * np.log(2 * np.pi * v) + squares / v) / 2 for n, squares, v in strata
        )
        return log_likelihood + sum(map(log_half_normal, (of_subjects, of_items, of_noise)))

    return y, on_a_grid(log_density, [-2, -5, 0], [3, 6, 8 / np.sqrt(y.size)], 201)


def crossed(subjects, items, nu=None):
    y, log_z = _crossed_data(subjects, items)
    subject, item = np.indices(y.shape).reshape(2, -1)
    with pm.Model() as model:
        by_subject = pm.Normal("by_subject", 0, pm.HalfNormal("subject_sd"), shape=subjects)
        by_item = pm.HalfNormal("item_sd") * pm.Normal("item_z", shape=items)
        mean, sigma = (
            pm.Normal("intercept", 0, 2) + by_subject[subject] + by_item[item],
            pm.HalfNormal("sigma"),
        )
        likelihood = partial(pm.StudentT, nu=nu) if nu else pm.Normal
        likelihood("y", mu=mean, sigma=sigma, observed=y.ravel())
    return model, log_z


def _steps(grid, sd):
    """The chance of moving from each point of a grid to each, by a normal step."""
    nearly = np.exp(-np.square((grid[:, None] - grid) / sd) / 2)
    return nearly / nearly[len(grid) // 2].sum()


@cache
def _nested_data(schools, classes):
    rng = np.random.default_rng(1)
    logs = 1 + 0.5 * rng.normal(size=(schools, 1)) + 0.3 * rng.normal(size=(schools, classes))
    counts, grid, scales = (
        rng.poisson(np.exp(logs)),
        np.arange(-5, 6, 0.02),
        np.arange(0.0125, 1.6, 0.025),
    )
    own, moves, logs = (
        stats.poisson.pmf(counts[..., None], np.exp(grid)),
        [_steps(grid, sd) for sd in scales],
        [],
    )
    for of_classes, within in zip(scales, moves, strict=True):
        of_school = (own @ within).prod(axis=1)
        for of_schools, between in zip(scales, moves, strict=True):
            given_mean = np.log(of_school @ between + 1e-300).sum(axis=0) + stats.norm.logpdf(
                grid, 0, 2
            )
            logs.append(
                special.logsumexp(given_mean)
                + stats.halfnorm.logpdf([of_classes, of_schools]).sum()
            )
    return counts, special.logsumexp(logs) + np.log(0.02 * 0.025**2)


def nested(schools, classes):
    counts, log_z = _nested_data(schools, classes)
    with pm.Model() as model:
        school = pm.Normal(
            "school", pm.Normal("mean", 0, 2), pm.HalfNormal("school_sd"), shape=schools
        )
        own = pm.Normal("class", school[:, None], pm.HalfNormal("class_sd"), shape=counts.shape)
        pm.Poisson("y", pm.math.exp(own), observed=counts)
    return model, log_z


@cache
def _count_series_data(steps):
    rng = np.random.default_rng(2)
    counts = rng.poisson(np.exp(1 + np.cumsum(rng.normal(size=steps)) * 1.5 / np.sqrt(steps)))
    spacing, scales, logs = (
        min(0.01, 0.7 / np.sqrt(steps)),
        np.arange(0.03, 4, 0.06) / np.sqrt(steps),
        [],
    )
    grid = np.arange(-5, 6, spacing)
    emitted = stats.poisson.pmf(counts[:, None], np.exp(grid))
    for sd in scales:
        state, moves, log = (
            spacing * stats.norm.pdf(grid, 0, 2),
            sparse.csr_array((moves := _steps(grid, sd)) * (moves > 1e-15)),
            stats.halfnorm.logpdf(sd),
        )
        for row in emitted:
            mass = state @ row
            state, log = moves @ (state * row / mass), log + np.log(mass)
        logs.append(log)
    return counts, special.logsumexp(logs) + np.log(scales[1] - scales[0])


def count_series(steps):
    counts, log_z = _count_series_data(steps)
    with pm.Model() as model:
        start = pm.Normal.dist(0, 2)
        level = pm.GaussianRandomWalk(
            "level", sigma=pm.HalfNormal("step"), init_dist=start, shape=steps
        )
        pm.Poisson("y", pm.math.exp(level), observed=counts)
    return model, log_z


def local_level(steps):
    rng = np.random.default_rng(3)
    y = np.cumsum(0.3 * rng.normal(size=steps)) + rng.normal(size=steps)

    def log_density(of_step, of_noise):
        """By the Kalman filter."""
        mean, variance, log = 0.0, 4.0, log_half_normal(of_step) + log_half_normal(of_noise)
        step, noise = np.exp(2 * of_step), np.exp(2 * of_noise)
        for value in y:
            total = variance + noise
            log = log - (np.log(2 * np.pi * total) + (value - mean) ** 2 / total) / 2
            mean, variance = (
                mean + variance / total * (value - mean),
                variance * noise / total + step,
            )
        return log

    with pm.Model() as model:
        start = pm.Normal.dist(0, 2)
        level = pm.GaussianRandomWalk(
            "level", sigma=pm.HalfNormal("step"), init_dist=start, shape=steps
        )
        pm.Normal("y", level, pm.HalfNormal("sigma"), observed=y)
    return model, on_a_grid(log_density, np.log([0.3, 1]), np.array([25, 8]) / np.sqrt(steps))


def gaussian_groups(groups, rows=3):
    rng = np.random.default_rng(4)
    y = 0.7 * rng.normal(size=(groups, 1)) + rng.normal(size=(groups, rows))
    between, within = rows * np.sum((y.mean(axis=1) - y.mean()) ** 2), rows * y.var(axis=1).sum()

    def log_density(of_groups, of_noise):
        a, noise = rows * np.exp(2 * of_groups), np.exp(2 * of_noise)
        strata = [
            (1, y.size * y.mean() ** 2, noise + a + 4 * y.size),
            (groups - 1, between, noise + a),
            (y.size - groups, within, noise),
        ]
        log_likelihood = sum(
            -(n * np.log(2 * np.pi * v) + squares / v) / 2 for n, squares, v in strata
        )
        return log_likelihood + log_half_normal(of_groups) + log_half_normal(of_noise)

    with pm.Model() as model:
        own = pm.Normal("group", pm.Normal("mean", 0, 2), pm.HalfNormal("group_sd"), shape=groups)
        pm.Normal(
            "y", own[np.arange(groups).repeat(rows)], pm.HalfNormal("sigma"), observed=y.ravel()
        )
    return model, on_a_grid(log_density, np.log([0.7, 1]), np.array([15, 6]) / np.sqrt(groups), 101)


LATENT = {
    "crossed": partial(crossed, 60, 20),
    "crossed_annealed": partial(crossed, 40, 12, NEARLY_NORMAL),
    "nested": partial(nested, 20, 4),
    "count_series": partial(count_series, 200),
    "local_level": partial(local_level, 500),
}
