"""The route for many coordinates: gradients carry draws from a fitted Gaussian to the posterior."""
