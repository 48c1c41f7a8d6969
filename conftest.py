"""The names that docstring examples take for granted."""

import matplotlib
import numpy as np
import pymc as pm
import pytest

import bfcompare as bf

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(bf=bf, np=np, pm=pm)
