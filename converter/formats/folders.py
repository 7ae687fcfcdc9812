"""A model's folder: which file in it is the model, and which files that may read."""

from __future__ import annotations

import os
import re
from pathlib import Path

from converter.errors import ConverterError

_SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
_MODEL_SUFFIXES = (".gport", ".meta", ".onnx", ".pb", ".pbtxt")
_MAX_LISTED = 8


def file_inside(home: Path, path: Path, *other_homes: Path) -> Path:
    """Resolve a path that a model names, which must be a file within `home`."""
    shown = os.path.relpath(path, home)
    homes = [folder.resolve() for folder in (home, *other_homes)]
    named_within = "\0" not in str(path) and ".." not in Path(shown).parts
    found = Path(os.path.realpath(path)) if named_within else None
    if found is None or not any(map(found.is_relative_to, homes + _blobs(homes[0]))):
        raise ConverterError(
            f"the file {shown!r} lies outside the model's folder, and a model may "
            "read no such file. Save the model again with its data beside it."
        )
    if not os.path.isfile(found):
        raise ConverterError(
            f"the file {shown!r} is missing. It is part of the model: put it in "
            f"{str(home)!r}."
        )
    return found


def _blobs(home: Path) -> list[Path]:
    """Where the files of a snapshot in the Hugging Face cache really are."""
    return [
        folder.with_name("blobs")
        for folder in home.parents
        if folder.name == "snapshots" and "--" in folder.parent.name
    ]


def model_file(path: Path) -> Path:
    """Return the file that holds the graph, given that file or what stands for it."""
    if path.is_dir():
        return _model_in(path)
    # A checkpoint is named by its prefix or by any of its files.
    name = re.sub(r"\.(index|data-\d+-of-\d+)$", "", path.name)
    if name != path.name or ".ckpt" in name or not path.exists():
        if (meta := path.with_name(f"{name}.meta")).is_file():
            return meta
        if path.with_name(f"{name}.index").is_file():
            raise _weights_only(name)
    return path


def _model_in(folder: Path) -> Path:
    entries = sorted(folder.iterdir())
    # TensorFlow Serving keeps each version in a numbered folder, and serves the last.
    versions = [entry for entry in entries if entry.name.isdecimal()]
    for place in (folder, *sorted(versions, key=lambda entry: -int(entry.name))):
        for name in _SAVED_MODEL_NAMES:
            if (place / name).is_file():
                return place / name
    models = [
        entry
        for entry in entries
        if entry.suffix.lower() in _MODEL_SUFFIXES and entry.is_file()
    ]
    if len(models) == 1:
        return models[0]
    if models:
        names = ", ".join(repr(entry.name) for entry in models[:_MAX_LISTED])
        raise ConverterError(
            f"this folder holds {len(models)} model files, such as {names}. "
            "Pass the one that you mean."
        )
    for entry in entries:
        if entry.suffix == ".index":
            raise _weights_only(entry.stem)
    raise ConverterError(
        "this folder holds no saved_model.pb and no other model file. "
        "Pass a SavedModel's folder, or the model file itself."
    )


def _weights_only(prefix: str) -> ConverterError:
    return ConverterError(
        f"the checkpoint {prefix!r} has weights but no graph, since no .meta file lies "
        "beside it. Pass the SavedModel that it belongs to, or export one."
    )
