"""A Gaussian approximation to many latent values under a likelihood that is not normal."""
