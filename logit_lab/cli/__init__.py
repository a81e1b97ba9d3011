"""Argument parsing and printing. Nothing here imports JAX before a command runs."""
