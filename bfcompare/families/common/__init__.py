"""What the families share: reading data, priors and formulas, and one-parameter tests."""
