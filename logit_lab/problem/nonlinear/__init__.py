"""Models with named parameters: curves, and the logistic distribution."""
