"""Parity checks: run a model two ways on the same inputs, and explain a difference."""
