"""What the tests share."""

import importlib.util
import os
from pathlib import Path

import pytest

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
