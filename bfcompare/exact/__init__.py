"""Closed forms and quadrature. Nothing here uses PyMC or the sampler, which it serves to check."""
