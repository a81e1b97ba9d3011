"""Covariance, intervals, tests and prediction."""
