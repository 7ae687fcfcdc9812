"""Values that may be absent. At run time an optional is its value, or None."""

from __future__ import annotations

from typing import Any

from converter.errors import ConverterError
from converter.ir import (
    OptionalType,
    Primitive,
    TensorType,
    Type,
    Value,
    constant,
    require,
)
from converter.ir.dtypes import BOOL
from converter.ir.types import instantiate


def _element(optional: Value) -> Type:
    if not isinstance(optional.type, OptionalType):
        raise ConverterError(f"it needs an optional, but is given {optional.type}")
    return optional.type.element


def _maker(optional: Value) -> Primitive | None:
    return optional.node.primitive if optional.node else None


class OptionalEmpty(Primitive):
    is_differentiable = False

    def infer(self, *, element: Type) -> OptionalType:
        return instantiate(OptionalType(element))

    def compute(self, *, element: Type) -> None:
        return None


class OptionalOf(Primitive):
    is_differentiable = widens_halves = False

    def infer(self, x: Value) -> OptionalType:
        return OptionalType(x.type)

    def compute(self, x: Any) -> Any:
        return x


class OptionalHas(Primitive):
    is_differentiable = False

    def infer(self, optional: Value) -> TensorType:
        _element(optional)
        return TensorType(BOOL, ())

    def compute(self, optional: Any) -> bool:
        return optional is not None

    def simplify(self, optional: Value) -> Value | None:
        is_known = _maker(optional) in (optional_of, optional_empty)
        return constant(_maker(optional) is optional_of) if is_known else None


class OptionalGet(Primitive):
    is_differentiable = False

    def infer(self, optional: Value) -> Type:
        return instantiate(_element(optional))

    def compute(self, optional: Any) -> Any:
        require(optional is not None, "it reads an optional that is empty")
        return optional

    def simplify(self, optional: Value) -> Value | None:
        node = optional.node
        return node.inputs[0] if node and node.primitive is optional_of else None


optional_empty: OptionalEmpty = OptionalEmpty("optional_empty")
optional_of: OptionalOf = OptionalOf("optional_of")
optional_has: OptionalHas = OptionalHas("optional_has")
optional_get: OptionalGet = OptionalGet("optional_get")
