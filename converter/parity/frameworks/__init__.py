"""The other side of a check: TensorFlow or ONNX Runtime, run in a child process.

This module holds what passes between the two processes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Values: TypeAlias = dict[str, Any]
Shape: TypeAlias = tuple[int | str | None, ...]


class Unloadable(Exception):
    """The framework refuses the model itself, whatever its inputs are."""


@dataclass(frozen=True)
class Job:
    """A model for a framework to open."""

    format: str
    model: bytes
    """A binary proto of that format."""
    files: Path | None = None
    """A SavedModel's folder, a checkpoint's prefix, or the folder of external data.

    It is absolute, because the child does not follow its parent's working folder.
    """
    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    """The tensors behind a signature's keys."""
    optimize: bool = False
    """Whether ONNX Runtime may rewrite the graph, as it does by default."""


@dataclass(frozen=True)
class Port:
    """An input or an output, as it is declared."""

    dtype: np.dtype[Any] | None
    """None if it is not a tensor."""
    shape: Shape | None
    optional: bool = False
