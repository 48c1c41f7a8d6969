"""Bayes factors you can publish, for any PyMC model."""

from importlib.metadata import version

from bfcompare import families
from bfcompare.comparing import compare
from bfcompare.comparison import Comparison, load
from bfcompare.decision import Decision
from bfcompare.errors import EvidenceWarning, ModelError
from bfcompare.estimation import Evidence, evidence
from bfcompare.hypothesis import Hypothesis, restrict
from bfcompare.ratios import BayesFactor, Ratio
from bfcompare.savage_dickey import savage_dickey
from bfcompare.validation import Validation, validate

__version__ = version("bfcompare")

__all__ = [
    "BayesFactor",
    "Comparison",
    "Decision",
    "Evidence",
    "EvidenceWarning",
    "Hypothesis",
    "ModelError",
    "Ratio",
    "Validation",
    "compare",
    "evidence",
    "families",
    "load",
    "restrict",
    "savage_dickey",
    "validate",
]
