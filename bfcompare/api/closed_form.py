"""Read a closed form off a model."""

import pymc as pm

from bfcompare.conjugacy.solution import solve
from bfcompare.conjugacy.variables import NotConjugate
from bfcompare.errors import ModelError
from bfcompare.model.hypothesis import Hypothesis, as_hypothesis
from bfcompare.results.closed_form import ClosedForm, closed_form_of


def closed_form(hypothesis: Hypothesis | pm.Model) -> ClosedForm:
    """Work out the marginal likelihood of a conjugate model, and show the working.

    Parameters
    ----------
    hypothesis : Hypothesis or pm.Model

    Returns
    -------
    ClosedForm

    Raises
    ------
    ModelError
        If the model is not conjugate. It names the variable that breaks that.

    Examples
    --------
    >>> with pm.Model() as coin:
    ...     _ = pm.Binomial("heads", 6, pm.Beta("p", 1, 1), observed=4)
    >>> bf.closed_form(coin)
    "p" has the prior Beta(alpha=1, beta=1). Adding the counts, [4, 2], gives the posterior
    Beta(alpha=5, beta=3), and a ratio of beta functions.
        log B(5, 3) / B(1, 1) = -4.65396
    The factors that are free of the parameters, such as binomial coefficients and factorials, make
    up c.
        log c = 2.70805
    In all:
        log Z = -4.65396 + 2.70805 = -1.945910
    """
    try:
        return closed_form_of(solve(as_hypothesis(hypothesis)))
    except NotConjugate as reason:
        raise ModelError(
            f"No closed form is known, as {reason}. Use bf.evidence to sample the model, and "
            "bf.validate to check that by quadrature if it has up to two parameters."
        ) from None
