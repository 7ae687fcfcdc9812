"""What every format offers: a parsed file, and the choice of what to import from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from converter.ir import Program


@dataclass(frozen=True)
class Selection:
    """The part of a file to import, as `load` was told."""

    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    signature: str | None = None
    tags: Sequence[str] | None = None
    shapes: Mapping[str, Sequence[int | str | None]] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)


class Source(ABC):
    """A parsed model file. Parsing is done once; importing may be done many times."""

    format: str
    path: Path | None

    @abstractmethod
    def program(self, selection: Selection) -> Program:
        """Prune the graph to the selection and map what is left."""
