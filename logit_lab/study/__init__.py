"""Experiments: their configs, starts, runs, statistics and results folders."""
