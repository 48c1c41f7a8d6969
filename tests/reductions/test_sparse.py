"""Sparse Gaussian algebra, against dense algebra and closed forms."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from support import ROOT, assert_right, gaussian_log_z, load, model_of, on_grid

import bfcompare as bf
from bfcompare.compiler import Program, Tracer, linear_form, placeholder
from bfcompare.reductions.sparse.cholesky import Elimination

LATENT = load(ROOT / "benchmarks" / "latent.py")


def evidence(model, **options):
    return bf.evidence(model, random_seed=1, progressbar=False, **options)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(0, 3), st.integers(0, 4), st.sampled_from([1, 3, 40]))
def test_a_factor_matches_dense_algebra(size, band, border, count):
    rng = np.random.default_rng(size)
    used = (np.abs(np.subtract.outer(*[np.arange(size)] * 2)) <= band) | (
        rng.random((size, size)) < 0.5 / size
    )
    used[:border] = True
    used = np.tril(used | used.T)
    lower = rng.normal(size=(count, size, size)) * used
    matrices = lower + lower.mT + 4 * np.sqrt(size) * np.eye(size) + 8 * np.eye(size)
    elimination, (rows, columns) = Elimination(sparse.csr_array(used)), used.nonzero()
    values = np.zeros((elimination.slots, count))
    values[elimination.slots_of(rows, columns)] = matrices[:, rows, columns].T
    factor, b = elimination.factorise(values), rng.normal(size=(size, count))
    assert factor.log_root == pytest.approx(np.linalg.slogdet(matrices)[1] / 2)
    assert (
        pytest.approx(np.linalg.solve(matrices, b.T[..., None])[..., 0])
        == factor.solve_transposed(factor.solve(b)).T
    )


def test_a_series_takes_work_in_proportion_to_its_length():
    short, long = (Elimination(sparse.eye_array(n, k=-1, format="csr")) for n in (2000, 20_000))
    assert long.slots < 11 * short.slots


def test_a_pivot_that_is_lost_in_rounding_gives_no_answer():
    elimination = Elimination(sparse.csr_array(np.ones((2, 2))))
    values = np.zeros((elimination.slots, 1))
    values[elimination.slots_of(*np.tril_indices(2)), 0] = 1, 1, 1 + 1e-14
    assert np.isnan(elimination.factorise(values).log_root)


INDEX, WIDTHS = np.array([2, 0, 0, 5, 3]), np.linspace(1, 3, 12).reshape(6, 2)
LINEAR = {
    "indexed": lambda x, s: (s[0, 0] * x + s[1])[INDEX] / s[0, 1] - 2,
    "correlated": lambda x, s: x @ s + pt.sum(x, axis=0),
    "solved": lambda x, s: pt.linalg.solve_triangular(s, x.T, lower=True),
    "switched": lambda x, s: pt.where(s[0] > 1.5, x, pt.exp(s[1]) - 3 * x),
    "joined": lambda x, s: pt.concatenate([s, x * WIDTHS]) @ WIDTHS.T,
    "walk": lambda x, s: pt.cumsum(s[0] * WIDTHS * x + s[1], axis=0),
    "walk across": lambda x, s: pt.cumsum(x @ s, axis=1),
    "trend": lambda x, s: (s[0] * x).cumsum(axis=0).cumsum(axis=0),
}


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_form_has_the_value_of_its_graph(name):
    rng, variables = np.random.default_rng(0), [pt.tensor(shape=x) for x in ((6, 2), (2, 2))]
    w, s = rng.normal(size=12), rng.uniform(1, 2, (2, 2))
    inner, outer = placeholder(w.reshape(6, 2)), placeholder(s)
    output = LINEAR[name](*variables).ravel()
    form = linear_form(Tracer(dict(zip(variables, (inner, outer), strict=True)))(output), [inner])
    (factors,) = Program([form.factors], [outer])(s.reshape(1, -1))[0]
    expected = output.eval(
        dict(zip(variables, ((form.basis @ w).reshape(6, 2), s), strict=True)), mode="FAST_COMPILE"
    )
    assert form.matrix @ (np.append(w, 1)[form.unknowns] * factors[form.which]) == pytest.approx(
        expected
    )
    assert np.linalg.det(form.basis.toarray()) == pytest.approx(1)
    if name == "trend":
        assert form.matrix.nnz == 12


@pytest.mark.parametrize(
    "case",
    [lambda: LATENT.crossed(300, 12), lambda: LATENT.local_level(1500)],
    ids=["crossed", "series"],
)
def test_known_evidence(case):
    model, exact = case()
    assert_right(evidence(model), exact, cap=0.01, slack=1e-3)


def test_the_draws_of_a_walk_with_uneven_steps():
    rng = np.random.default_rng(0)
    gaps = rng.uniform(0.2, 2, 300)
    y = np.cumsum(0.3 * np.sqrt(gaps) * rng.normal(size=300)) + rng.normal(size=300)

    def build():
        steps = pm.Normal("z", shape=300) * np.sqrt(gaps) * pm.HalfNormal("sd")
        pm.Normal("y", pm.Deterministic("level", steps.cumsum()), 1, observed=y)

    walk, scales = np.minimum.outer(*[gaps.cumsum()] * 2), np.arange(0.105, 0.7, 0.01)
    covariances = [sd**2 * walk + np.eye(300) for sd in scales]
    logs = np.array([gaussian_log_z(y, c) for c in covariances]) + stats.halfnorm.logpdf(scales)
    found, exact = evidence(model_of(build)), np.logaddexp.reduce(logs)
    assert_right(found, exact + np.log(0.01), cap=0.003)
    means = np.exp(logs - exact) @ [y - np.linalg.solve(c, y) for c in covariances]
    drawn = found.idata.posterior["level"].values.reshape(-1, 300)
    assert np.abs((drawn.mean(0) - means) / drawn.std(0)).max() < 0.08


def test_a_scale_for_each_mean():
    y = np.random.default_rng(0).normal(size=60) * 2

    def build():
        scales = pm.LogNormal("local", pm.Normal("overall"), 0.5, shape=60)
        pm.Normal("y", scales * pm.Normal("z", shape=60), 1, observed=y)

    def log_f(overall):
        logs = np.arange(-6, 6, 0.05)
        each = stats.norm.pdf(y[:, None], 0, np.hypot(1, np.exp(logs)))
        return np.log(each @ stats.norm.pdf(logs[:, None], overall, 0.5) * 0.05).sum(
            0
        ) + stats.norm.logpdf(overall)

    model = model_of(build)
    assert bf.explain(model).sampled == 1
    assert_right(evidence(model, target_mcse=0.01), on_grid(log_f, -3, 3, 300), cap=0.01)


@pytest.mark.parametrize("stationary", [False, True])
def test_a_series_that_a_scan_builds(stationary):
    rng = np.random.default_rng(0)
    y, lags = (
        np.convolve(rng.normal(size=150), 0.6 ** np.arange(20))[:150] + rng.normal(size=150),
        np.arange(150),
    )

    def build():
        shocks, memory = pm.Normal("z", shape=150), pm.Uniform("memory", 0, 0.9)
        first = shocks[0] / pt.sqrt(1 - int(stationary) * memory**2)
        later = pytensor.scan(
            lambda shock, last, memory: memory * last + shock,
            sequences=shocks[1:],
            outputs_info=first,
            non_sequences=memory,
            return_updates=False,
        )
        pm.Normal(
            "y", pm.Deterministic("level", pt.concatenate([first[None], later])), 1, observed=y
        )

    def log_f(memory):
        responses = np.tril(memory ** np.abs(lags[:, None] - lags))
        responses[:, 0] /= np.sqrt(1 - int(stationary) * memory**2)
        return gaussian_log_z(y, responses @ responses.T + np.eye(150)) - np.log(0.9)

    model = model_of(build)
    assert "drives is sampled in its place" in str(bf.explain(model))
    found = evidence(model, target_mcse=0.005)
    assert_right(found, on_grid(np.vectorize(log_f), 0, 0.9, 90), cap=0.005)
    assert np.corrcoef(found.idata.posterior["level"].mean(["chain", "draw"]), y)[0, 1] > 0.9
