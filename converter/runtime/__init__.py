"""Plans a graph once and runs it on NumPy."""

from converter.runtime.plan import Plan

__all__ = ["Plan"]
