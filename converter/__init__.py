"""Import, run, differentiate, convert and check TensorFlow and ONNX models."""

import importlib
from typing import TYPE_CHECKING, Any

from converter.errors import ConverterError, ConverterWarning
from converter.limits import Limits

if TYPE_CHECKING:
    from converter.model import Model, load
    from converter.parity.api import check

__all__ = ["ConverterError", "ConverterWarning", "Limits", "Model", "check", "load"]

_LAZY = {"Model": "model", "load": "model", "check": "parity.api"}


def __getattr__(name: str) -> Any:
    # NumPy is loaded on first use, so that `graphport --help` answers at once.
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
