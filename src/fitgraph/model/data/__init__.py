"""Events and histograms, as a likelihood takes them."""
