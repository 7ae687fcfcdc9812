"""Beam search over the outputs of a network trained with CTC."""

from __future__ import annotations

import heapq
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.errors import ConverterError

_IMPOSSIBLE = -math.inf


@dataclass(eq=False)
class _Prefix:
    """A sequence of labels, as a node in the tree of all those tried."""

    parent: _Prefix | None
    label: int
    children: dict[int, _Prefix] = field(default_factory=dict)

    def labels(self) -> list[int]:
        labels, prefix = [], self
        while prefix.parent is not None:
            labels.append(prefix.label)
            prefix = prefix.parent
        return labels[::-1]


@dataclass(frozen=True)
class _Score:
    """The log probabilities of a prefix's paths, by what they end in."""

    blank: float
    label: float
    total: float

    def before(self, repeat: bool) -> float:
        """That of the paths which a label can extend. A repeat needs a blank."""
        return self.blank if repeat else self.total


_Beam = dict[_Prefix, _Score]


def beam_search(
    logits: NDArray[Any], *, width: int, paths: int, merge_repeated: bool
) -> list[tuple[list[int], float]]:
    """Return the likeliest labellings of (time, classes), with log probabilities.

    The blank is the last class.
    """
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    beam = {_Prefix(None, -1): _Score(0.0, _IMPOSSIBLE, 0.0)}
    for frame in shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)):
        beam = _grow(beam, _stay(beam, frame), frame[:-1], width)
    if len(beam) < paths:
        raise ConverterError(
            f"the search found {len(beam)} paths, and {paths} were asked for."
        )
    found = [(prefix.labels(), score.total) for prefix, score in beam.items()][:paths]
    if merge_repeated:
        return [([k for k, _ in itertools.groupby(path)], p) for path, p in found]
    return found


def _stay(beam: _Beam, frame: NDArray[np.float64]) -> _Beam:
    """Score the prefixes that are in the beam already, one frame later."""
    later = {}
    for prefix, score in beam.items():
        label = score.label
        if prefix.parent in beam:
            repeat = prefix.label == prefix.parent.label
            label = np.logaddexp(label, beam[prefix.parent].before(repeat))
        blank, label = score.total + frame[-1], label + frame[prefix.label]
        later[prefix] = _Score(blank, label, np.logaddexp(blank, label))
    return later


def _grow(earlier: _Beam, beam: _Beam, frame: NDArray[np.float64], width: int) -> _Beam:
    """Let longer prefixes displace the worst in `beam`, and sort it, best first."""
    age = itertools.count(0, -1)
    heap = [(score.total, next(age), prefix) for prefix, score in beam.items()]
    heapq.heapify(heap)

    def floor() -> float:
        return heap[0][0] if len(heap) == width else _IMPOSSIBLE

    # As in TensorFlow, a displaced prefix that its parent passes over grows no more.
    passed_over = set()
    for prefix, score in earlier.items():
        if prefix in passed_over or score.total <= floor():
            continue
        hopeful = np.flatnonzero(score.total + frame > floor()).tolist()
        for label in sorted({*hopeful, *prefix.children}):
            child = prefix.children.get(label) or _Prefix(prefix, label)
            if child in beam:
                continue
            total = score.before(label == prefix.label) + frame[label]
            if total <= floor():
                passed_over.add(child)
                continue
            if len(heap) == width:
                del beam[heapq.heappop(heap)[-1]]
            prefix.children[label] = child
            beam[child] = _Score(_IMPOSSIBLE, total, total)
            heapq.heappush(heap, (total, next(age), child))
    return {prefix: beam[prefix] for *_, prefix in sorted(heap, reverse=True)}
