"""Takes a model and its labels out of a zip archive, a folder or a file of source code."""

from __future__ import annotations

import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..errors import RowcastError
from ..ir.program import OwnPixels
from .exports import describe_archive
from .labels import parse_labels
from .limits import MAX_FILE_BYTES, MAX_PACKAGE_FILES
from .metadata import Metadata
from .source_code import EON_ADVICE, SOURCE_SUFFIXES, SourceCode

_MODEL_SUFFIXES = (".tflite", ".lite", ".onnx")
_LIBRARIES = ("edge-impulse-sdk", "__MACOSX")  # These hold no model of the user's.
_TEACHABLE_MACHINE = ("model_unquant.tflite", "model.tflite", "vww_96_grayscale_quantized.tflite")
_UNPACKING_ERRORS = (zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)
_MODELS_SHOWN = 8


class Unpacked(NamedTuple):
    model: bytes
    path: Path  # An ONNX model's weights may lie beside this.
    metadata: Metadata = Metadata()


def is_archive(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def from_archive(path: Path, data: bytes) -> Unpacked:
    """Finds the model and its labels in memory, and writes nothing to disk."""
    with _unpacking(path), zipfile.ZipFile(io.BytesIO(data)) as archive:
        sizes = {each.filename: each.file_size for each in archive.infolist()}
        return _Package(path, sizes, archive.read).unpack()._replace(path=path)


def from_folder(folder: Path) -> Unpacked:
    sizes: dict[str, int] = {}
    for count, path in enumerate(_entries(folder)):
        if count == MAX_PACKAGE_FILES:
            raise RowcastError(
                f"{folder} holds over {MAX_PACKAGE_FILES:,} files. Pass the model's own file."
            )
        if path.is_file():
            sizes[path.relative_to(folder).as_posix()] = path.stat().st_size
    return _Package(folder, sizes, lambda name: (folder / name).read_bytes()).unpack()


def from_source_code(path: Path, data: bytes) -> Unpacked | None:
    """None if the file holds no model, and is not named as source code."""
    code = SourceCode(data, str(path))
    models = code.models()
    if len(models) == 1:
        return Unpacked(models[0], path, Metadata(code.labels()))
    if models:
        raise RowcastError(
            f"{path} holds {len(models)} models. Copy the one that you want to a file of its own."
        )
    if code.is_eon:
        raise RowcastError(f"{path} is {EON_ADVICE}")
    if path.suffix.lower() in SOURCE_SUFFIXES:
        raise RowcastError(
            f"{path} holds no array with a TFLite model's bytes. If it only declares one, "
            "pass the file that has the bytes, or the folder that they are in."
        )
    return None


def _entries(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(filter(_is_searched, folders))
        yield from (Path(parent, name) for name in (*folders, *sorted(files)))


def _is_searched(name: str) -> bool:
    return name in (".", "..") or not (name.startswith(".") or name in _LIBRARIES)


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, MemoryError, *_UNPACKING_ERRORS) as error:
        raise RowcastError(
            f"Cannot unpack the zip archive {path}: {str(error) or 'it is damaged'}. "
            "Download it again, or unzip it and pass the model inside."
        ) from None


class _Package:
    def __init__(self, path: Path, sizes: Mapping[str, int], read: Callable[[str], bytes]) -> None:
        self._path, self._sizes, self._read_whole = path, sizes, read
        self._bytes_left = MAX_FILE_BYTES
        self._files = {
            name: PurePosixPath(name).name.lower()
            for name in sizes
            if all(map(_is_searched, PurePosixPath(name).parts))
        }

    def unpack(self) -> Unpacked:
        models = {self._read(name): name for name in self._ending(_MODEL_SUFFIXES)}
        labels: list[list[str]] = []
        is_eon = False
        for name in self._ending(SOURCE_SUFFIXES) if not models else ():
            code = SourceCode(self._read(name), f"{self._path}'s {name!a}")
            models |= dict.fromkeys(code.models(), name)
            labels += [found] if (found := code.labels()) and found not in labels else []
            is_eon |= code.is_eon or name.endswith("_compiled.cpp")
        if len(models) > 1:
            names = ", ".join(map(ascii, list(models.values())[:_MODELS_SHOWN]))
            raise RowcastError(
                f"{self._path} holds several models: {names}. "
                "Pass the file of the one that you want, with --labels."
            )
        if not models:
            raise RowcastError(f"{self._path} is {EON_ADVICE if is_eon else self._describe()}")
        model, name = models.popitem()
        metadata = self._beside(name) or Metadata(labels[0] if len(labels) == 1 else ())
        return Unpacked(model, self._path / name, metadata)

    def _ending(self, suffixes: tuple[str, ...]) -> list[str]:
        return [name for name, base in self._files.items() if base.endswith(suffixes)]

    def _read(self, name: str) -> bytes:
        self._bytes_left -= self._sizes[name]
        if self._bytes_left < 0:
            raise RowcastError(
                f"{self._path} unpacks to over {MAX_FILE_BYTES >> 20} MB of models and source "
                "code. Pass the model's own file."
            )
        return self._read_whole(name)

    def _beside(self, model: str) -> Metadata | None:
        """What a labels.txt says. One in the model's own folder comes first."""
        names = [name for name, base in self._files.items() if base == "labels.txt"]
        names = [
            n for n in names if PurePosixPath(n).parent == PurePosixPath(model).parent
        ] or names
        if len(names) != 1:
            return None
        labels = parse_labels(self._read(names[0]), f"{self._path}'s labels.txt")
        is_numbered = all(label.startswith(f"{at} ") for at, label in enumerate(labels))
        if not (is_numbered and self._files[model] in _TEACHABLE_MACHINE):
            return Metadata(labels, labels_must_suit=True)
        # Teachable Machine numbers its labels, and trains its float models on pixels of -1 to 1.
        is_float = self._files[model] == _TEACHABLE_MACHINE[0]
        labels = [label.partition(" ")[2].strip() for label in labels]
        return Metadata(labels, OwnPixels((-1, 1)) if is_float else None, labels_must_suit=True)

    def _describe(self) -> str:
        kind = "folder" if self._path.is_dir() else "zip archive"
        return describe_archive(self._path, set(self._files.values())) or (
            f"a {kind} with no .tflite or .onnx model in it, and no array of a model's bytes. "
            "Pass the model's own file."
        )
