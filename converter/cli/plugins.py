"""Loading a user's own mappers from Python files."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

from converter.errors import ConverterError


def load_plugins(paths: Iterable[Path]) -> None:
    """Run each file once. Defining a Mapper is what registers it."""
    for path in paths:
        location = str(path.resolve())
        name = f"graphport_plugin_{zlib.crc32(location.encode()):08x}"
        if name in sys.modules:
            continue
        loader = importlib.machinery.SourceFileLoader(name, location)
        spec = importlib.machinery.ModuleSpec(name, loader, origin=location)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        module.__file__ = location
        try:
            loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            raise ConverterError(
                f"the plugin {str(path)!r} failed to load: {type(error).__name__}: "
                f"{error}. --debug shows where."
            ) from error
