"""Integrate out, entry by entry, a Gaussian array that has a scale for each of its entries.

Under a horseshoe or a lasso, each mean is Gaussian given its own local scale. If no two means share
a row of the data, their precision matrix is diagonal, and the integral is a formula in each scale.
That leaves the scales independent given the rest, so they can be integrated out in turn.
"""

from contextlib import suppress

import numpy as np
from scipy import sparse

from bfcompare.compiler import (
    Expr,
    LinearForm,
    NotGaussian,
    NotSparse,
    Program,
    add_all,
    apply,
    call,
    constant,
    linear_form,
    reshape,
    residuals,
    substitution,
    take,
    total,
)
from bfcompare.model.factors import Draws, FactorGraph, Parameter, depends_on
from bfcompare.reductions.conditional import candidates
from bfcompare.reductions.reduction import Reduced, names, split_off, with_likelihood

#: Fewer scales than this are quicker to sample, whatever else is integrated out.
_FEWEST = 36
#: The most products of factors in any one entry's precision or slope.
_MOST_PRODUCTS = 16


def marginalise_entries(graph: FactorGraph) -> Reduced | None:
    for array in (p for p in candidates(graph) if p.size >= _FEWEST):
        scales = [p for p in graph.parameters if p.size == array.size and p.value.positive]
        if (
            not scales
            or not (split := split_off(graph, [array]))
            or not depends_on(split[1], scales)
        ):
            continue
        with suppress(NotGaussian, NotSparse):
            form = linear_form(residuals(split[1], [array.coordinates]), [array.coordinates])
            return _integrated(array, *split, *_diagonal(form))
    return None


def _integrated(
    array: Parameter, rest: FactorGraph, involved: Expr, precision: Expr, pull: Expr
) -> Reduced:
    mode = call("true_divide", call("negative", pull), precision)
    at_mode = substitution({array.coordinates: reshape(mode, array.coordinates.shape)})(involved)
    log_volume = call("multiply", total(call("log", precision)), -0.5)
    marginal = add_all([at_mode, log_volume, constant(array.size / 2 * np.log(2 * np.pi))])

    def lift(draws: Draws, rng: np.random.Generator) -> Draws:
        modes, precisions = Program([mode, precision], rest.inputs)(draws.table(rest.parameters).T)
        return draws.with_table(
            [array], (modes + rng.standard_normal(modes.shape) / np.sqrt(precisions)).T
        )

    return Reduced(
        f"Integrated out exactly, as Gaussian given the rest: {names([array])}.",
        (with_likelihood(rest, "the Gaussian integral", marginal),),
        lift,
        hides_prior=True,
    )


def _diagonal(form: LinearForm) -> tuple[Expr, Expr]:
    """Each unknown's precision, and the slope at zero of half the sum of squares."""
    size, gram = form.basis.shape[0], (form.matrix.T @ form.matrix).tocoo()
    rows, columns = form.unknowns[gram.row], form.unknowns[gram.col]
    if form.basis.nnz > size or ((rows != columns) & (np.maximum(rows, columns) < size)).any():
        raise NotSparse

    def sums(chosen: np.ndarray) -> Expr:
        entries = np.flatnonzero(chosen)
        entries = entries[np.argsort(rows[entries], kind="stable")]
        places = np.arange(len(entries)) - rows[entries].searchsorted(rows[entries])
        if not len(entries) or places.max() >= _MOST_PRODUCTS:
            raise NotSparse
        # Entries with fewer products are padded with the first factor, which is one.
        weights, first, second = (
            sparse.coo_array(
                (x[entries], (rows[entries], places)), (size, places.max() + 1)
            ).toarray()
            for x in (gram.data, form.which[gram.row], form.which[gram.col])
        )
        products = call("multiply", take(form.factors, first), take(form.factors, second))
        return apply("sum", [call("multiply", products, weights)], (2,))

    return sums((rows == columns) & (rows < size)), sums((columns == size) & (rows < size))
