"""Fit a mixture to a weighted sample, with as many components as held-out points support.

Expectation-maximisation, or EM (Dempster, Laird and Rubin, 1977), alternates between sharing each
point among the components and refitting each component to its shares. It finds only a local
optimum, so the mixture is grown: start with one Gaussian, cut every component in two, run EM on
half of the sample, and go on while the log density of the other half improves.

References
----------
Dempster, A. P., Laird, N. M. and Rubin, D. B. (1977). Maximum likelihood from incomplete data via
the EM algorithm. Journal of the Royal Statistical Society B, 39(1), 1-38.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bfcompare.smc import tuning
from bfcompare.smc.proposal.mixture import CENTRAL, Mixture, width_floors
from bfcompare.smc.sample import LOG_NEGLIGIBLE, Array, Sample, moments, resample

#: A weight or a variance that is negligible in a standardised sample.
_NEGLIGIBLE = 1e-12


def fit_mixture(
    sample: Sample, rng: np.random.Generator, *, split: bool, modes: Sequence[Array] = ()
) -> Mixture:
    """Fit to a standardised sample. With `split`, try more than one component."""
    count = tuning.CLUSTERING_POINTS + tuning.CLUSTERING_POINTS_PER_DIMENSION * len(sample.points)
    subsample = sample.thinned(count, rng)
    shares = sample.weights[None]
    clusters = _grown(subsample, rng) if split else None
    if modes:
        clusters = _with_modes(
            clusters or _maximisation(subsample, subsample.weights[None]), modes, subsample
        )
    if clusters:
        shares = _expectation(clusters, sample)
        shares = shares[shares.sum(axis=1) > _NEGLIGIBLE]
        shares = np.vstack([shares, tuning.DEFENSIVE_WEIGHT * sample.weights])
    fits = [_cross_validated_moments(sample.points, share, sample.ess) for share in shares]
    means, covariances = map(np.array, zip(*fits, strict=True))
    weights = shares.sum(axis=1) + tuning.EQUAL_WEIGHT / len(shares)
    return _with_tails(_mixture(weights, means, covariances), subsample)


def _mixture(weights: Array, means: Array, covariances: Array) -> Mixture:
    dimension = means.shape[1]
    factors = np.linalg.cholesky(covariances + _NEGLIGIBLE * np.eye(dimension))
    widths = tuning.STARTING_FLOOR_MULTIPLE * width_floors(dimension)
    widths[CENTRAL] += 1 - widths.sum()
    return Mixture(weights / weights.sum(), means, factors, widths)


def _cross_validated_moments(points: Array, weights: Array, ess: float) -> tuple[Array, Array]:
    """Moments without the overfitting that makes a sample covariance too thin in some directions.

    The principal axes come from one half of the points, and their variances from the other.
    """
    dimension, half = len(points), len(weights) // 2
    share = weights[:half].sum() / weights.sum()
    balanced = tuning.LEAST_HALF_SHARE < share < 1 - tuning.LEAST_HALF_SHARE
    if dimension < tuning.FEWEST_CROSS_VALIDATED_DIMENSIONS or not balanced:
        # Inflate the covariance instead, by about as much as a new point would exceed it.
        mean, covariance = moments(points, weights)
        return mean, covariance * (1 + (dimension + 1) / (1 + ess * weights.sum()))
    (mean_a, a), (mean_b, b) = (moments(points[:, h], weights[h]) for h in np.s_[:half, half:])
    between = np.outer(mean_a - mean_b, mean_a - mean_b) * share * (1 - share)
    _, axes = np.linalg.eigh([a, b])
    variances = (axes * (np.array([b, a]) @ axes)).sum(axis=1, keepdims=True)
    covariance = ((axes * np.abs(variances)) @ axes.mT).mean(axis=0) + between
    return share * mean_a + (1 - share) * mean_b, covariance


def _with_tails(mixture: Mixture, sample: Sample) -> Mixture:
    """Fit the weights of the widths by expectation-maximisation."""
    weights, (_, table) = mixture.width_weights, mixture.evaluate(sample.points)
    densities = table.reshape(len(mixture.weights), len(weights), -1).sum(axis=0) / weights[:, None]
    for _ in range(tuning.TAIL_EM_STEPS):
        weights = weights * (densities @ (sample.weights / (weights @ densities)))
    weights = np.maximum(weights, width_floors(len(sample.points)))
    return replace(mixture, width_weights=weights / weights.sum())


def _grown(sample: Sample, rng: np.random.Generator) -> Mixture | None:
    """Split every component in two for as long as that helps. None if the first split does not."""
    dimension, half = len(sample.points), len(sample.weights) // 2
    halves = ((sample.points[:, h], sample.weights[h]) for h in np.s_[:half, half:])
    train, test = (Sample(x, w / (w.sum() or 1), sample.ess / 2) for x, w in halves)
    most = _most_components(train.ess, dimension)
    if most < 2 or not (train.weights.any() and test.weights.any()):
        return None
    mixture = _maximisation(train, train.weights[None])
    best, best_score, failures = None, _score(mixture, test), 0
    for _ in range(tuning.MOST_SPLITS):
        if 2 * len(mixture.weights) > most or failures == tuning.MOST_FAILED_SPLITS:
            break
        mixture = _split(mixture, train)
        gain = _score(mixture, test) - best_score
        if gain > tuning.LEAST_SPLIT_GAIN:
            best, best_score = mixture, best_score + gain
        elif best is None:
            break
        else:
            failures += 1
    if best and len(best.weights) >= tuning.MANY_COMPONENTS:
        # Cuts cannot take a lattice apart, as every half of it looks alike.
        scattered = _settled(
            train, _nearest_centres(train, int(min(most, tuning.SCATTERED_CENTRES)), rng)
        )
        if _score(scattered, test) > best_score + tuning.LEAST_SPLIT_GAIN:
            return scattered
    return best


def _nearest_centres(sample: Sample, count: int, rng: np.random.Generator) -> Array:
    """Shares from the centres of k-means++ (Arthur and Vassilvitskii, 2007)."""
    gaps, chances = [], sample.weights
    for _ in range(count):
        centre = sample.points[:, resample(chances, 1, rng)]
        gaps.append(np.square(sample.points - centre).sum(axis=0))
        chances = sample.weights * np.min(gaps, axis=0)
    return sample.weights * (np.argmin(gaps, axis=0) == np.arange(count)[:, None])


def _with_modes(mixture: Mixture, modes: Sequence[Array], sample: Sample) -> Mixture:
    """Add a component for each cloud. No cut could find a narrow mode inside a wide one."""
    means, covariances = zip(*(moments(x, np.ones(x.shape[1])) for x in modes), strict=True)
    both = _mixture(
        np.append(mixture.weights, np.full(len(modes), 1 / len(modes))),
        np.vstack([mixture.means, means]),
        np.vstack([mixture.factors @ mixture.factors.mT, covariances]),
    )
    return _settled(sample, _expectation(both, sample))


def _most_components(ess: float, dimension: int) -> float:
    for_mean = tuning.COMPONENT_ESS_PER_DIMENSION * dimension
    for_covariance = tuning.COMPONENT_ESS_PER_ENTRY * dimension**2
    return min(tuning.MOST_COMPONENTS, ess / (for_mean + for_covariance))


def _split(mixture: Mixture, sample: Sample) -> Mixture:
    """Cut every component in two, and let EM settle the pieces."""
    shares = np.vstack([_halves(sample.points, share) for share in _expectation(mixture, sample)])
    return _settled(sample, shares)


def _settled(sample: Sample, shares: Array) -> Mixture:
    mixture = _maximisation(sample, shares)
    for _ in range(tuning.SPLIT_EM_STEPS):
        mixture = _maximisation(sample, _expectation(mixture, sample))
    return mixture


def _score(mixture: Mixture, sample: Sample) -> float:
    """The mean log density of the sample."""
    return float(mixture.evaluate(sample.points)[0] @ sample.weights)


def _expectation(mixture: Mixture, sample: Sample) -> Array:
    """Each point's weight, shared among the components, with a row for each component."""
    shares = mixture.log_components(sample.points)
    shares -= shares.max(axis=0)
    np.exp(np.maximum(shares, LOG_NEGLIGIBLE, out=shares), out=shares)
    shares *= sample.weights / shares.sum(axis=0)
    return shares


def _maximisation(sample: Sample, shares: Array) -> Mixture:
    """A Gaussian for each row of shares. Any but the largest is dropped if it is too small."""
    dimension, totals = len(sample.points), shares.sum(axis=1)
    alive = totals * sample.ess >= min(
        dimension + tuning.SPARE_COMPONENT_ESS, totals.max() * sample.ess
    )
    shares, totals = shares[alive] / totals[alive, None], totals[alive]
    means = shares @ sample.points.T
    centred = sample.points - means[..., None]
    covariances = (centred * shares[:, None]) @ centred.mT
    # A little of the diagonal stops a component from collapsing onto a few points.
    covariances += covariances * np.eye(dimension) / (totals * sample.ess)[:, None, None] ** 2
    return _mixture(totals, means, covariances)


def _halves(points: Array, weights: Array) -> Array:
    """Cut a component across the coordinate or principal axis that looks least Gaussian."""
    mean, covariance = moments(points, weights)
    axes = np.vstack([np.eye(len(points)), np.linalg.eigh(covariance)[1].T[-tuning.SPLIT_AXES :]])
    along = axes @ (points - mean[:, None])
    square, unit = np.square(along), weights / weights.sum()
    variance = square @ unit + 1e-30  # identical points have none to divide by
    skew, kurtosis = (square * along) @ unit / variance**1.5, np.square(square) @ unit / variance**2
    above = along[np.argmin(kurtosis - tuning.SPLIT_SKEW_WEIGHT * skew**2)] > 0
    return np.array([weights * above, weights * ~above])
