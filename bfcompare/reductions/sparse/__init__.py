"""Gaussians over many unknowns with sparse precision matrices, for many particles at once.

Arrays here have a row for each unknown or entry, and a column for each particle.
"""
