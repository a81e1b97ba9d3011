"""Models with linear predictors: their optimum, separation and smoothing parameters."""
