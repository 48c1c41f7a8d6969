"""Run a PyTensor graph on many particles at once, in NumPy, with no compiler.

``tracing`` rewrites a graph for one particle, through ``operations``, as an ``Expr`` whose arrays
have a leading particle axis. On the way ``algebra`` and ``sums`` fold in the data, which is
constant, and keep densities in logs. A ``Program`` then evaluates expressions in chunks that fit
the processor's cache. ``quadratic``, ``separation`` and ``shortfall`` read an expression's form.
"""
