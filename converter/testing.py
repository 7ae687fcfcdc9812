"""Parity checks as assertions, for pytest and unittest."""

from __future__ import annotations

from typing import Any

from converter.formats.detect import ModelLike
from converter.parity.api import check
from converter.parity.report import Report

__all__ = ["assert_parity"]


def assert_parity(
    model: ModelLike, converted: ModelLike | None = None, **options: Any
) -> Report:
    """Run `converter.check`, and fail with its whole report if an output differs."""
    __tracebackhide__ = True  # pytest then points at the caller.
    report = check(model, converted, **options)
    if not report.ok:
        raise AssertionError(f"{report.verdict}\n\n{report}")
    return report
