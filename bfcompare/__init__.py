"""Bayes factors you can publish, for any PyMC model."""

from importlib.metadata import version

from bfcompare import families
from bfcompare.comparing import compare
from bfcompare.comparison import Comparison, load
from bfcompare.decision import Decision
from bfcompare.errors import EvidenceWarning, ModelError
from bfcompare.estimation import Evidence, evidence
from bfcompare.hypothesis import Hypothesis, restrict
from bfcompare.results.ratios import BayesFactor, Ratio
from bfcompare.savage_dickey import savage_dickey
from bfcompare.validation import Validation, validate
from bfcompare.workflow.calibration import Calibration, calibrate
from bfcompare.workflow.design import Design, design
from bfcompare.workflow.sensitivity import Sensitivity, sensitivity
from bfcompare.workflow.sequential import Sequential, sequential
from bfcompare.workflow.subsets import Subsets, subsets

__version__ = version("bfcompare")

__all__ = [
    "BayesFactor",
    "Calibration",
    "Comparison",
    "Decision",
    "Design",
    "Evidence",
    "EvidenceWarning",
    "Hypothesis",
    "ModelError",
    "Ratio",
    "Sensitivity",
    "Sequential",
    "Subsets",
    "Validation",
    "calibrate",
    "compare",
    "design",
    "evidence",
    "families",
    "load",
    "restrict",
    "savage_dickey",
    "sensitivity",
    "sequential",
    "subsets",
    "validate",
]
