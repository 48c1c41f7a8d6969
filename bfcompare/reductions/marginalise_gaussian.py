"""Integrate out, exactly, the parameters that are Gaussian given the rest.

Group effects, random walks and latent processes under a normal likelihood are often most of a
model, and their shape changes so much with their scales that no sampler follows it cheaply. Given
those scales, the integral over them is the density at their mode times the volume of their
Gaussian, so only the scales are left to sample. It is the identity of Chib (1995), "Marginal
likelihood from the Gibbs output", applied to one block.
"""

from contextlib import suppress

import numpy as np

from bfcompare.compiler import (
    Expr,
    NotGaussian,
    NotSparse,
    Program,
    add_all,
    constant,
    placeholder,
    residuals,
    substitution,
)
from bfcompare.model.density import Density
from bfcompare.model.factors import Draws, FactorGraph, Parameter
from bfcompare.reductions.conditional import (
    Conditional,
    candidates,
    is_hard_to_sample,
)
from bfcompare.reductions.reduction import Reduced, names, split_off, with_likelihood
from bfcompare.reductions.sparse.conditional import SparseConditional
from bfcompare.smc.tuning import MOST_TEMPERED_DIMENSIONS

#: Coefficients that share all but this much of their precision, as with an uncentred year, lie on
#: a ridge that is hard to sample however few they are.
_THIN = 1e-5
#: The Gaussian is tried at this many prior draws, and must hold at two. Others may be too extreme.
_TRIALS = 8
#: Sparse algebra is tried on a block of at least the first size, as it takes a while to set up.
#: Dense algebra is tried if that fails, or on a block of at most the second size.
_FEWEST_SPARSE, _MOST_DENSE = 64, 256
#: A dense block of more than this would not fit in memory.
_MOST = 5000
#: How many values to draw at once, which bounds memory.
_LIFTED_AT_ONCE = 2_000_000


def marginalise_gaussian(graph: FactorGraph) -> Reduced | None:
    """Integrate out the largest Gaussian block, if it leaves something to sample."""
    block, residual = _gaussian_block(graph)
    if (
        residual is None
        or not 0 < graph.size - sum(p.size for p in block) <= MOST_TEMPERED_DIMENSIONS
    ):
        return None  # more would need gradients, which the integral lacks
    if not (split := split_off(graph, block)):
        return None
    rest, involved = split
    if not (conditional := _cheapest(graph, rest, block, residual)):
        return None
    noise = placeholder(np.zeros(conditional.size))
    anywhere, _ = conditional.placed(noise)
    if not _is_gaussian(rest, substitution(anywhere)(involved), noise):
        return None
    mode, log_jacobian = conditional.placed(constant(noise.value))
    log_volume = add_all([log_jacobian, constant(conditional.size / 2 * np.log(2 * np.pi))])

    def lift(draws: Draws, rng: np.random.Generator) -> Draws:
        # Copies of a draw go together, so that they can share a factorisation.
        given = draws.table(rest.parameters)
        program, drawn = (
            Program(list(anywhere.values()), [*rest.inputs, noise]),
            np.empty((noise.size, draws.count)),
        )
        for columns in np.array_split(np.lexsort(given), 1 + drawn.size // _LIFTED_AT_ONCE):
            table = np.vstack([given[:, columns], rng.standard_normal((noise.size, len(columns)))])
            drawn[:, columns] = np.hstack(
                [x.reshape(len(columns), -1) for x in program.at_once(table.T)]
            ).T
        return draws.with_table(block, drawn)

    marginal = add_all([substitution(mode)(involved), log_volume])
    return Reduced(
        f"Integrated out exactly, as Gaussian given the rest: {names(block)}.",
        (with_likelihood(rest, "the Gaussian integral", marginal),),
        lift,
        hides_prior=True,
    )


def _cheapest(
    graph: FactorGraph, rest: FactorGraph, block: list[Parameter], residual: Expr
) -> Conditional | SparseConditional | None:
    """None if the block is better sampled."""
    size, sparse = sum(p.size for p in block), None
    if size >= _FEWEST_SPARSE:
        with suppress(NotSparse):
            sparse = SparseConditional(block, residual)
    if size > (_MOST_DENSE if sparse else _MOST):
        return sparse
    dense = Conditional(graph, block, residual)
    if sparse and sparse.cost < dense.cost and not _is_thin(rest, dense):
        return sparse
    useful = is_hard_to_sample(graph, block) or _is_thin(rest, dense)
    return dense if useful and dense.affordable else sparse


def _gaussian_block(graph: FactorGraph) -> tuple[list[Parameter], Expr | None]:
    block: list[Parameter] = []
    residual = None
    for parameter in candidates(graph):
        try:
            residual = residuals(graph.log_density, [p.coordinates for p in [*block, parameter]])
        except NotGaussian:
            continue
        block.append(parameter)
    return block, residual


def _is_thin(rest: FactorGraph, conditional: Conditional) -> bool:
    points = Density(rest).draw(_TRIALS, np.random.default_rng(0))
    (shares,) = Program([conditional.least_independent_share()], rest.inputs)(points.T)
    return bool((shares < _THIN).any())


def _is_gaussian(rest: FactorGraph, log_density: Expr, noise: Expr) -> bool:
    """Whether the density does fall away from the block's mode as a Gaussian's must."""
    rng, program = np.random.default_rng(0), Program([log_density], [*rest.inputs, noise])
    points, offsets = Density(rest).draw(_TRIALS, rng), rng.standard_normal((noise.size, _TRIALS))
    (mode,), (moved,) = (program(np.vstack([points, x]).T) for x in (0 * offsets, offsets))
    return bool(np.isclose(mode - moved, np.square(offsets).sum(axis=0) / 2, rtol=1e-4).sum() >= 2)
