"""Many comparisons at once: over priors, over time, over simulated studies and over subsets."""
