"""The primitives, one family a file.

The families that every formula uses are gathered here, as in `ops.reshape(x, shape)`.
The others are imported from their own modules.
"""

# ruff: noqa: F403, F405
import importlib
import pkgutil

from converter.ir.primitive import PRIMITIVES, Primitive
from converter.ops.arithmetic import *
from converter.ops.axes import *
from converter.ops.casts import *
from converter.ops.control import *
from converter.ops.elementwise import *
from converter.ops.gathering import *
from converter.ops.guards import *
from converter.ops.layout import *
from converter.ops.lists import *
from converter.ops.logic import *
from converter.ops.products import *
from converter.ops.reductions import *
from converter.ops.shapes import *
from converter.ops.slicing import *
from converter.ops.transcendental import *


def all_primitives() -> dict[str, Primitive]:
    """Every primitive by name, from all families."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return PRIMITIVES
