"""Read a closed form off a hand-written model.

The answer checks the sampler, so it shares nothing with it. It reads PyMC's graph of random
variables, not a density, and works out constants with PyTensor's own code. Each distribution's
parameters become polynomials in the free variables (``polynomials``, ``graphs``), and a model is
conjugate only if those have exactly the forms that ``counts``, ``rates`` and ``gaussians`` know.
"""
