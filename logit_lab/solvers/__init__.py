"""Solvers propose points, and the engine evaluates them."""
