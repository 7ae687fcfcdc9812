"""How far a small file may make an import grow before it is refused."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from converter.errors import ConverterError


@dataclass(frozen=True)
class Limits:
    """Bounds on an import. The defaults lie well above what real models need."""

    max_depth: int = 50
    """How deep branches, loops and function calls may nest."""

    max_nodes: int = 1_000_000
    """How many nodes a graph may have once its calls are inlined."""

    max_tensor_bytes: int = 2 << 30
    """How large a tensor may be that the file describes but does not store in full."""


_DEFAULTS = Limits()
_current: ContextVar[Limits] = ContextVar("limits", default=_DEFAULTS)


def current_limits() -> Limits:
    return _current.get()


@contextmanager
def using_limits(limits: Limits | None) -> Iterator[None]:
    """Apply `limits` within a block. None keeps those in force."""
    token = _current.set(limits or _current.get())
    try:
        yield
    finally:
        _current.reset(token)


def check_depth(depth: int, subject: str = "the graph") -> None:
    """Refuse `subject` if it is nested too deeply."""
    _check("max_depth", depth, f"{subject} is nested {depth:,} levels deep")


def check_nodes(count: int, subject: str = "the graph") -> None:
    """Refuse `subject` if it has too many nodes after inlining."""
    _check("max_nodes", count, f"{subject} has {count:,} nodes or more after inlining")


def check_tensor(shape: Sequence[int], itemsize: int, subject: str) -> None:
    """Refuse to expand `subject` into a tensor that is too large."""
    size = math.prod(int(length) for length in shape) * itemsize
    finding = f"{subject} is too large: shape {tuple(shape)} takes {size:,} bytes"
    _check("max_tensor_bytes", size, finding)


def _check(option: str, value: int, finding: str) -> None:
    limit = getattr(current_limits(), option)
    if value > limit:
        raise ConverterError(
            f"{finding}, and the limit is {limit:,}. If you trust the file, raise it "
            f"with --{option.replace('_', '-')} or `limits=Limits({option}=...)`."
        )
