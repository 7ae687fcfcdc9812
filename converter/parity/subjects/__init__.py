"""A model file as its own framework sees it: named nodes, joined by named tensors."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from converter.formats.source import Selection, Source
from converter.parity.child import Framework
from converter.parity.frameworks import Job, Values


@dataclass(frozen=True, eq=False)
class NamedNode:
    """A node, or a whole TensorFlow 1 loop or conditional."""

    name: str
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    """Those that something reads."""
    opaque: Sequence[str] = ()
    """The outputs that stand for a list, a table or a variable."""
    selector: str | None = None
    """The tensor that picks a conditional's branch."""
    is_loop: bool = False
    proto: Any = None


class Subject(ABC):
    """The selected part of a TensorFlow or ONNX file. It needs no mapper."""

    framework: Framework
    file_name: str
    """What a file of this framework is called."""
    source: Source
    selection: Selection
    inputs: dict[str, str]
    outputs: dict[str, str]
    """The tensor behind each name."""

    @abstractmethod
    def job(self, optimize: bool = False) -> Job: ...

    @abstractmethod
    def files(self) -> list[Path]:
        """The files that hold the graph and its weights."""

    def digest(self) -> str:
        """A hash of the graph and the weights, whatever their files are named."""
        digests = []
        for path in self.files():
            with path.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").digest())
        digests = digests or [hashlib.sha256(self.job().model).digest()]
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest()

    @abstractmethod
    def tensors(self) -> list[str]:
        """The names by which the graph could be cut."""

    @abstractmethod
    def nodes(self) -> list[NamedNode]:
        """What lies between the inputs and the outputs, in running order."""

    @abstractmethod
    def attributes(self, node: NamedNode) -> dict[str, str]: ...

    @abstractmethod
    def inlined(self) -> Self:
        """The same computation, with function calls replaced by their bodies."""

    @abstractmethod
    def branched(self, choices: Mapping[str, int]) -> Self:
        """The same, with conditionals replaced by the branches these selectors pick."""

    @abstractmethod
    def excerpt(
        self, outputs: Sequence[str], fed: Values, fixed: Values
    ) -> tuple[bytes, Values]:
        """A model that computes `outputs` from `fed` and constants, and its feeds."""


def subject_of(source: Source, selection: Selection) -> Subject | None:
    """None for a .gport file, which has no framework but Graphport."""
    if source.format == "gport":
        return None
    if source.format == "onnx":
        from converter.parity.subjects.onnx import OnnxSubject

        return OnnxSubject(source, selection)
    from converter.parity.subjects.tensorflow import TensorFlowSubject

    return TensorFlowSubject(source, selection)
