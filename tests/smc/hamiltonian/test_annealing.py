"""Hamiltonian moves keep their target, and annealing is unbiased from a poor Gaussian."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import assert_right, model_of, status
from toy import Toy, assert_mean

import bfcompare as bf
from bfcompare.smc.hamiltonian.annealing import Annealer
from bfcompare.smc.hamiltonian.frame import Frame, diagonal_frame, refitted_frame
from bfcompare.smc.hamiltonian.margins import Margins
from bfcompare.smc.hamiltonian.moves import chains_at, hamiltonian_move

TOY, ONES = Toy(3), np.ones((3, 1))
BENT = Margins(
    0.5 * ONES, 0.6 * ONES, np.array([[0.2], [-0.2], [0.1]]), np.array([[-0.1], [0.3], [0.2]])
)
POOR = Frame(TOY, BENT, 0.2 * ONES, 0.9 * ONES, ONES / np.sqrt(3), np.array([[1.4]]))


def test_a_frame_has_an_inverse_and_the_slope_of_its_excess():
    noise = np.random.default_rng(0).normal(size=(3, 20))
    assert POOR.noise(POOR.points(noise)) == pytest.approx(noise)
    excess, slope = POOR.with_slope(noise)
    differences = [
        (POOR.excess(noise + h) - POOR.excess(noise - h)) / 2e-6
        for h in 1e-6 * np.eye(3)[..., None]
    ]
    assert slope == pytest.approx(np.array(differences), abs=1e-5)
    points, *rest = POOR.unwhitened(noise, excess, slope)
    assert np.vstack(rest) == pytest.approx(np.vstack(TOY.with_gradient(points)))


def test_moves_keep_their_target():
    rng = np.random.default_rng(0)
    start = TOY.exact_particles(20_000, rng).points
    chains = chains_at(POOR.noise(start), POOR)
    for _ in range(5):
        chains, _ = hamiltonian_move(chains, POOR, 1.0, 0.7, 2, rng)
    points = POOR.points(chains.noise)
    assert abs(np.corrcoef(start[0], points[0])[0, 1]) < 0.3
    assert stats.kstest(points.ravel(), TOY.tempered().cdf).pvalue > 0.01


@pytest.mark.parametrize(("moves", "cap"), [(0, 0.015), (8, 0.006)])
def test_the_mean_weight_is_the_integral(moves, cap):
    _, log_weights = Annealer(POOR, None, moves).weighted_draws(1, 20_000, np.random.default_rng(0))
    assert_mean(np.exp(log_weights - TOY.log_z), 1, cap)


def test_a_frame_finds_one_steep_direction_among_many():
    rng, size = np.random.default_rng(0), 400
    precision = np.eye(size) + 5
    points = np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(size, 600)))
    frame = refitted_frame(
        diagonal_frame(TOY, points[:, :1], np.ones((size, 1))), points, -precision @ points, rng
    )
    noise = frame.noise(
        np.linalg.solve(np.linalg.cholesky(precision).T, rng.normal(size=(size, 600)))
    )
    assert noise.std() == pytest.approx(1, abs=0.05)
    assert frame.stretches.min() == pytest.approx((1 + 5 * size) ** -0.5, rel=0.3)


def test_many_skewed_rates():
    counts = np.random.default_rng(0).poisson(1, 150)
    model = model_of(lambda: pm.Poisson("y", pm.Gamma("rate", 1, 1, shape=150), observed=counts))
    found = bf.evidence(model, random_seed=1, progressbar=False)
    assert_right(found, stats.nbinom.logpmf(counts, 1, 0.5).sum(), cap=0.01)
    assert (status(found, "tempering"), status(found, "bridge")) == ("skipped", "passed")
    assert found.idata.posterior["rate"].mean(["chain", "draw"]).values == pytest.approx(
        (1 + counts) / 2, rel=0.1
    )


def test_a_large_dirichlet():
    counts = np.random.default_rng(0).poisson(3, (12, 12))
    model = model_of(
        lambda: pm.Multinomial(
            "y", counts.sum(1), pm.Dirichlet("p", np.ones((12, 12))), observed=counts
        )
    )
    exact = stats.dirichlet_multinomial.logpmf(counts, np.ones(12), counts.sum(1)).sum()
    assert_right(
        bf.evidence(model, target_mcse=0.02, random_seed=1, progressbar=False), exact, cap=0.02
    )
