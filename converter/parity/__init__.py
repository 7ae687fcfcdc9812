"""Comparison of a model with its source framework."""
