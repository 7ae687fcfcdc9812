"""Reverse-mode differentiation, from graph to graph."""

from converter.autodiff.programs import gradient_program, pull_back, vjp_program

__all__ = ["gradient_program", "pull_back", "vjp_program"]
