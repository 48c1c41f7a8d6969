"""What the tests share."""

import importlib.util
import json
import os
import warnings
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

X = np.array([0.8, -0.4, 0.1, 0.0, 1.2, 0.8, 1.0, 0.9])
ROOT = Path(__file__).parent.parent
#: Reference models and public data sets, which are not part of the repository.
REFERENCE = Path(os.environ.get("BFCOMPARE_REFERENCE", ROOT.parent / "shared" / "reference"))
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="no reference material")


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def assert_right(found, exact, cap, slack=1e-6):
    """Within four stated errors of the truth, with an error small enough that noise cannot pass."""
    value = found.log_z if hasattr(found, "log_z") else found.log
    assert found.reliable, found.problems
    assert found.mcse <= cap
    assert abs(value - exact) <= 4 * found.mcse + slack, (value - exact, found.mcse)


def entry(name):
    """A published answer, from the reference material."""
    entries = json.loads((REFERENCE / "classical.json").read_text())
    return next(entry for entry in entries if entry["name"] == name)


def study(name):
    return load(ROOT / "models" / f"{name}.py")


def normal_mean(x, prior_sd=1.0, sigma=1.0):
    """A conjugate model, and its log Z from the joint normal density of the data."""
    x = np.atleast_1d(x)
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0, prior_sd), sigma, observed=x)
    covariance = np.eye(len(x)) + (prior_sd / sigma) ** 2
    return model, stats.multivariate_normal.logpdf(x / sigma, cov=covariance) - len(x) * np.log(
        sigma
    )


def normal_pair(x=X, prior_sd=1.0):
    with pm.Model() as null:
        pm.Normal("x", 0, 1, observed=x)
    with pm.Model() as effect:
        pm.Normal("x", pm.Normal("mu", 0, prior_sd), 1, observed=x)
    return {"null": null, "effect": effect}


def normal_log_b10(x, prior_sd=1.0):
    variance = 1 / len(x)
    return stats.norm.logpdf(np.mean(x), 0, np.sqrt([variance + prior_sd**2, variance])) @ [1, -1]


def log_quad(log_f, low, high):
    grid = np.linspace(low, high, 401)[1:-1]
    values = [log_f(x) for x in grid]
    top, mode = max(values), grid[np.argmax(values)]
    return top + np.log(
        integrate.quad(lambda x: np.exp(log_f(x) - top), low, high, points=[mode])[0]
    )


def gaussian_log_z(y, covariance):
    return -0.5 * (
        np.linalg.slogdet(2 * np.pi * covariance)[1] + y @ np.linalg.solve(covariance, y)
    )


def on_grid(log_f, low, high, count=20_000):
    """The log integral of a function of an array, by the midpoint rule."""
    step = (high - low) / count
    return float(logsumexp(log_f(low + step * (np.arange(count) + 0.5))) + np.log(step))


def model_of(build):
    with pm.Model() as model, warnings.catch_warnings():
        warnings.simplefilter("ignore", pm.exceptions.ImputationWarning)
        build()
    return model


def status(found, name):
    return next(check.status for check in found.checks if check.name == name)
