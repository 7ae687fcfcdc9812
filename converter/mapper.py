"""Mappers, which turn one op of a source format into primitives, and their registry."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from importlib.metadata import entry_points
from typing import Any, ClassVar, Literal, TypeAlias

from converter.errors import ConverterError, NodeError
from converter.ir import Origin, Value, using_origin
from converter.ir.dtypes import dtype_name
from converter.source_node import OnnxNode, SourceNode, TensorFlowNode

__all__ = ["Mapper", "OnnxNode", "TensorFlowNode", "formula"]

Format: TypeAlias = Literal["tensorflow", "onnx"]

ENTRY_POINT_GROUP = "graphport.mappers"


class Mapper:
    """One op. An `init_from_*` method reads a node into fields, and `build` uses them.

    Defining a subclass registers it. ONNX names outside the default domain start with
    theirs, as in "com.microsoft.Gelu".
    """

    tensorflow_names: ClassVar[Sequence[str]] = ()
    onnx_names: ClassVar[Sequence[str]] = ()
    limits: ClassVar[str] = ""
    """What of the op is refused, for `graphport ops NAME`."""

    def __init_subclass__(cls) -> None:
        for name in vars(cls).get("tensorflow_names", ()):
            registry.add("tensorflow", name, cls)
        for name in vars(cls).get("onnx_names", ()):
            registry.add("onnx", name, cls)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        """Read a NodeDef. An attribute left unread must be at its default."""

    def init_from_onnx(self, node: OnnxNode) -> None:
        """Read a NodeProto. An attribute left unread must be at its default."""

    def build(self, *args: Any, **kwargs: Any) -> Value | Sequence[Any]:
        """Emit primitives for the node's inputs. An omitted input is None."""
        raise NotImplementedError


def formula(build: Callable[..., Any], *, tensorflow: str = "", onnx: str = "") -> None:
    """Register ops that have no attributes. Names are separated by spaces."""
    names = {"tensorflow_names": tensorflow.split(), "onnx_names": onnx.split()}
    caller = sys._getframe(1).f_globals["__name__"]
    members = {**names, "build": staticmethod(build), "__module__": caller}
    type((tensorflow or onnx).split()[0], (Mapper,), members)


class Registry:
    """The supported ops of each format."""

    def __init__(self) -> None:
        self._mappers: dict[Format, dict[str, type[Mapper]]] = {
            "tensorflow": {},
            "onnx": {},
        }
        self._structural: dict[Format, dict[str, str]] = {"tensorflow": {}, "onnx": {}}

    def add(self, format: Format, name: str, mapper: type[Mapper]) -> None:
        is_built_in = mapper.__module__.startswith("converter.mappings.")
        if is_built_in and name in self._mappers[format]:
            return  # A user's mapper wins, whichever was loaded first.
        self._mappers[format][name] = mapper

    def declare(self, format: Format, names: Iterable[str], limits: str = "") -> None:
        """List ops that a reader handles itself, such as those of control flow."""
        self._structural[format].update(dict.fromkeys(names, limits))

    def find(self, format: Format, name: str) -> type[Mapper] | None:
        return self._loaded[format].get(name)

    def names(self, format: Format) -> list[str]:
        return sorted({*self._loaded[format], *self._structural[format]})

    def limits(self, format: Format, name: str) -> str:
        mapper = self.find(format, name)
        return mapper.limits if mapper else self._structural[format][name]

    @cached_property
    def _loaded(self) -> dict[Format, dict[str, type[Mapper]]]:
        import_modules("converter.mappings")
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            entry.load()
        return self._mappers


registry = Registry()


def import_modules(package: str) -> None:
    """Import the modules of a package, so that they register what they define."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if not module.ispkg:
            importlib.import_module(f"{package}.{module.name}")


def map_node(mapper_class: type[Mapper], node: SourceNode) -> list[Value | None]:
    """Emit the primitives for one node. Any refusal names the node."""
    origin = Origin(node.name, node.op)
    with using_origin(origin):
        try:
            mapper = mapper_class()
            if isinstance(node, TensorFlowNode):
                mapper.init_from_tensorflow(node)
            elif isinstance(node, OnnxNode):
                mapper.init_from_onnx(node)
            node.refuse_unread()
            built = mapper.build(*node.inputs)
            results = [built] if isinstance(built, Value) else list(built)
            _check_dtypes(node, results)
        except NodeError:
            raise
        except ConverterError as error:
            raise NodeError(f"{origin}: {error}") from error
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            # A damaged file can give a mapper operands and attributes of any kind.
            raise NodeError(f"{origin} is malformed: {error!r}") from error
    return results


def _check_dtypes(node: SourceNode, results: Sequence[Value | None]) -> None:
    for i, (result, dtype) in enumerate(zip(results, node.output_dtypes, strict=False)):
        if result is not None and dtype is not None and result.dtype != dtype:
            found, declared = dtype_name(result.dtype), dtype_name(dtype)
            raise ConverterError(f"output {i} would be {found}, but must be {declared}")
