"""The types of values: tensors, lists, optionals and maps."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from converter.errors import ConverterError
from converter.ir.dtypes import DType, dtype_name
from converter.ir.sizes import Dim, Symbolic, fresh, named, symbols_of

Shape: TypeAlias = tuple[Dim, ...]

VARYING = fresh()
"""A size that differs among a list's items, a loop's steps or an `if`'s branches."""


@dataclass(frozen=True, slots=True, init=False, repr=False)
class TensorType:
    """A dtype and a shape, which is None if even the rank is unknown."""

    dtype: DType
    shape: Shape | None

    def __init__(
        self, dtype: DTypeLike, shape: Iterable[Dim | str | None] | None
    ) -> None:
        """Among the sizes, a string names a symbol and None is a fresh unknown."""
        sizes = None if shape is None else tuple(map(_as_dim, shape))
        object.__setattr__(self, "dtype", np.dtype(dtype))
        object.__setattr__(self, "shape", sizes)

    def __repr__(self) -> str:
        return dtype_name(self.dtype) + format_shape(self.shape)


@dataclass(frozen=True, slots=True, repr=False)
class ListType:
    """An immutable list, for TensorArray, TensorList and Sequence alike."""

    element: Type
    length: Dim
    is_blank: bool = False
    """No item is set yet, so the element's shape says nothing."""
    has_holes: bool = False
    """Some items may not be set. They read as zeros."""

    shape = None

    @property
    def dtype(self) -> DType:
        return self.element.dtype

    def __repr__(self) -> str:
        return f"list<{self.element}>"


@dataclass(frozen=True, slots=True, repr=False)
class OptionalType:
    """A value, or None."""

    element: Type

    shape = None

    @property
    def dtype(self) -> DType:
        return self.element.dtype

    def __repr__(self) -> str:
        return f"optional<{self.element}>"


@dataclass(frozen=True, slots=True, repr=False)
class MapType:
    """A dict from integers or strings to scalars of `dtype`."""

    key: DType
    dtype: DType

    shape = None

    def __repr__(self) -> str:
        return f"map<{dtype_name(self.key)}, {dtype_name(self.dtype)}>"


Type: TypeAlias = TensorType | ListType | OptionalType | MapType
_T = TypeVar("_T", bound=Type)


def _as_dim(size: Dim | str | None) -> Dim:
    if type(size) is int or isinstance(size, Symbolic):
        return size
    if size is None:
        return fresh()
    return named(size) if isinstance(size, str) else int(size)


def format_shape(shape: Shape | None) -> str:
    return "[...]" if shape is None else f"[{', '.join(map(str, shape))}]"


def static_shape(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if all of it is known."""
    if shape is None:
        return None
    known = tuple(size for size in shape if isinstance(size, int))
    return known if len(known) == len(shape) else None


def same_size(a: Dim, b: Dim) -> Dim:
    """The better known of two sizes that a valid graph makes equal."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ConverterError(f"sizes {a} and {b} must be equal")
    return b if isinstance(b, int) else a


def same_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    """The better known of two shapes that a valid graph makes equal."""
    if a is None or b is None:
        return b if a is None else a
    try:
        return tuple(same_size(i, j) for i, j in zip(a, b, strict=True))
    except (ConverterError, ValueError):
        shown = f"{format_shape(a)} and {format_shape(b)}"
        raise ConverterError(f"shapes {shown} must be equal") from None


def broadcast_shapes(*shapes: Shape | None) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    result: list[Dim] = []
    for axis in range(-max(map(len, known)), 0):
        sizes = {shape[axis] for shape in known if len(shape) >= -axis} - {1}
        fixed = [size for size in sizes if isinstance(size, int)]
        if len(fixed) > 1:
            shown = " and ".join(map(format_shape, known))
            raise ConverterError(f"shapes {shown} do not broadcast")
        # Of two different symbols either may be 1, so the result is neither.
        result.append(
            fixed[0] if fixed else fresh() if len(sizes) > 1 else [*sizes, 1][0]
        )
    return tuple(result)


def join(a: Type, b: Type) -> Type:
    """The narrowest type that covers both. Sizes that differ become VARYING."""
    if a.dtype != b.dtype or type(a) is not type(b):
        raise ConverterError(f"a value cannot be both {a} and {b}")
    if isinstance(a, TensorType):
        if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
            return TensorType(a.dtype, None)
        pairs = zip(a.shape, b.shape, strict=True)
        return TensorType(a.dtype, [i if i == j else VARYING for i, j in pairs])
    if isinstance(a, ListType) and isinstance(b, ListType):
        elements = [side.element for side in (a, b) if not side.is_blank] or [a.element]
        return ListType(
            join(elements[0], elements[-1]),
            a.length if a.length == b.length else VARYING,
            a.is_blank and b.is_blank,
            a.has_holes or b.has_holes,
        )
    if isinstance(a, OptionalType) and isinstance(b, OptionalType):
        return OptionalType(join(a.element, b.element))
    return a


def instantiate(pattern: _T) -> _T:
    """The type of one value out of many: each VARYING size gets its own symbol."""
    return _map_sizes(pattern, lambda size: fresh() if size == VARYING else size, False)


def generalize(inner: _T, since: int) -> _T:
    """How a region's type looks from outside: sizes made `since` it began may vary."""

    def outside(size: Dim) -> Dim:
        is_local = any(symbol.serial > since for symbol in symbols_of(size))
        return VARYING if is_local else size

    return _map_sizes(inner, outside, True)


def _map_sizes(of: _T, change: Callable[[Dim], Dim], in_items: bool) -> _T:
    result: Type = of
    if isinstance(of, TensorType) and of.shape is not None:
        result = TensorType(of.dtype, map(change, of.shape))
    elif isinstance(of, ListType):
        element = _map_sizes(of.element, change, True) if in_items else of.element
        result = replace(of, element=element, length=change(of.length))
    elif isinstance(of, OptionalType):
        result = OptionalType(_map_sizes(of.element, change, in_items))
    return result  # type: ignore[return-value]
