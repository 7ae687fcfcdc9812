"""The Philox 4x32-10 generator, and draws from it that equal TensorFlow's.

The algorithm is from Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3".
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
SCRAMBLING_KEY = 0x02461E29_3EC8F720
LOW_WORD = 2**32 - 1
RESERVED = 256
"""TensorFlow sets aside this many blocks for each number that a call draws."""

MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


@dataclass(frozen=True)
class Stream:
    """Blocks of four 32-bit words, from a 64-bit key and a 128-bit counter."""

    key: int
    counter: int

    @classmethod
    def of(cls, key: int, low: int, high: int) -> Self:
        return cls(key % 2**64, low % 2**64 | high % 2**64 << 64)

    def skipping(self, blocks: int) -> Self:
        return replace(self, counter=(self.counter + blocks) % 2**128)

    def blocks(self, offsets: Array) -> Array:
        """The blocks at some uint64 distances ahead, along a new last axis."""
        first = np.uint64(self.counter % 2**64)
        low = offsets + first
        high = (low < first) + np.uint64(self.counter >> 64)
        a, b, c, d = low & LOW_WORD, low >> 32, high & LOW_WORD, high >> 32
        for i in range(ROUNDS):
            left, right = round_keys(self.key, i)
            p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
            a, b, c, d = (
                q >> 32 ^ b ^ left,
                q & LOW_WORD,
                p >> 32 ^ d ^ right,
                p & LOW_WORD,
            )
        return np.stack([a, b, c, d], -1).astype(np.uint32)

    def words(self, count: int) -> Array:
        return self.blocks(np.arange(-(-count // 4), dtype=np.uint64)).ravel()[:count]


def round_keys(key: int, index: int) -> tuple[int, int]:
    left, right = key + index * KEY_STEPS[0], (key >> 32) + index * KEY_STEPS[1]
    return left & LOW_WORD, right & LOW_WORD


def scrambled(first: int, second: int) -> tuple[int, int]:
    """The key, and the counter's upper half, for the seed of a stateless op."""
    key, high = Stream.of(SCRAMBLING_KEY, first, second).words(4).view(np.uint64)
    return int(key), int(high)


def _words_each(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 else 1


def _fractions(words: Array, dtype: DType) -> Array:
    """Numbers in [0, 1), whose digits are the low bits of the words."""
    bits = MANTISSA_BITS[dtype.name]
    if dtype.itemsize == 8:
        words = words[..., ::2].astype(np.uint64) << 32 | words[..., 1::2]
    wide = np.float64 if dtype.itemsize == 8 else np.float32
    digits: Array = (words & (2**bits - 1)).astype(wide)
    return digits * 2.0**-bits


def _box_muller(words: Array, dtype: DType) -> Array:
    fractions = _fractions(words, dtype if dtype.itemsize == 8 else np.dtype("float32"))
    radius = np.sqrt(-2 * np.log(np.maximum(fractions[..., ::2], 1e-7)))
    angle = (2 * np.pi * fractions[..., 1::2].astype(float)).astype(radius.dtype)
    pairs: Array = np.stack([np.sin(angle) * radius, np.cos(angle) * radius], -1)
    return pairs.reshape(fractions.shape)


def uniform(stream: Stream, count: int, dtype: DType) -> Array:
    return _fractions(stream.words(count * _words_each(dtype)), dtype)


def normal(stream: Stream, count: int, dtype: DType) -> Array:
    words = stream.words((count + count % 2) * _words_each(dtype))
    return _box_muller(words, dtype)[:count]


def truncated_normal(stream: Stream, count: int, dtype: DType) -> Array:
    """Normal draws within 2 of zero. Each block of results has a stream of its own."""
    width = 4 // _words_each(dtype)
    results = np.empty((-(-count // width), width))
    pending, tries = np.arange(len(results), dtype=np.uint64), 2
    while pending.size:
        starts = pending * (width * RESERVED // 4)
        words = stream.blocks(starts[:, None] + np.arange(tries, dtype=np.uint64))
        draws = _box_muller(words.reshape(len(pending), -1), dtype)
        is_inside = np.abs(draws) < 2
        found = is_inside.cumsum(1)
        is_done = found[:, -1] >= width
        taken = draws[is_inside & (found <= width) & is_done[:, None]]
        results[pending[is_done]] = taken.reshape(-1, width)
        pending, tries = pending[~is_done], 2 * tries
    return results.ravel()[:count]


def integers(
    stream: Stream, count: int, dtype: DType, low: Array, high: Array
) -> Array:
    if count and low >= high:
        raise ValueError(f"the range [{low}, {high}) is empty")
    bits = stream.words(count * _words_each(dtype)).view(f"uint{8 * dtype.itemsize}")
    draws: Array = (bits % (high - low).astype(bits.dtype)).astype(dtype) + low.item()
    return draws


def generator(stream: Stream) -> np.random.Generator:
    """For the samplers that share only their distribution with TensorFlow's."""
    return np.random.default_rng([stream.key, stream.counter])
