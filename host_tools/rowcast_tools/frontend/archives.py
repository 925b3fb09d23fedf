"""Takes the model and its labels out of a zip archive, such as Edge Impulse exports."""

from __future__ import annotations

import io
import lzma
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..errors import RowcastError
from .exports import describe_archive
from .labels import parse_labels
from .limits import MAX_FILE_BYTES

_MODEL_SUFFIXES = (".tflite", ".lite", ".onnx")
# Edge Impulse's C++ and Arduino libraries hold the model and the labels as C arrays.
_MODEL_HEADER = re.compile(r"tflite-model/[^/]*\.(h|cpp)$")
_LABEL_HEADERS = ("model_variables.h", "model_metadata.h")
_MODEL_ARRAY = re.compile(rb"\{\s*((?:0x[0-9a-fA-F]{2},\s*){4}0x54,\s*0x46,\s*0x4[cC],[^}]*)\}")
_LABEL_ARRAY = re.compile(
    rb"ei_classifier_inferencing_categories\w*\[\]\s*=\s*\{(.*?)\};", re.DOTALL
)
_STRING = re.compile(rb'"((?:[^"\\]|\\.)*)"')
_UNPACKING_ERRORS = (zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)


class Unpacked(NamedTuple):
    model: bytes
    labels: list[str]


def is_archive(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def unpack(path: Path, data: bytes) -> Unpacked:
    """Finds the model and its labels in memory, and writes nothing to disk."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _Archive(path, archive).unpack()
    except (zipfile.BadZipFile, MemoryError, *_UNPACKING_ERRORS) as error:
        raise RowcastError(
            f"Cannot unpack the zip archive {path}: {str(error) or 'it is damaged'}. "
            "Download it again, or unzip it and pass the model inside."
        ) from None


class _Archive:
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive = path, archive
        # macOS adds a hidden twin of each file.
        self._files = {
            name: PurePosixPath(name).name.lower()
            for name in archive.namelist()
            if not PurePosixPath(name).name.startswith("._")
        }

    def unpack(self) -> Unpacked:
        models = {
            n: self._read(n) for n, base in self._files.items() if base.endswith(_MODEL_SUFFIXES)
        }
        models = models or self._embedded_models()
        if len(models) > 1:
            raise RowcastError(
                f"{self._path} holds several models: {', '.join(map(ascii, models))}. "
                "Unzip it, and pass the one that you want, with --labels."
            )
        if not models:
            raise RowcastError(f"{self._path} is {self._describe()}")
        return Unpacked(models.popitem()[1], self._labels())

    def _read(self, name: str) -> bytes:
        if sum(self._archive.getinfo(each).file_size for each in self._files) > 8 * MAX_FILE_BYTES:
            raise RowcastError(
                f"{self._path} unpacks to over {8 * MAX_FILE_BYTES >> 20} MB. "
                "Unzip it, and pass the model inside."
            )
        return self._archive.read(name)

    def _embedded_models(self) -> dict[str, bytes]:
        found = {
            n: _MODEL_ARRAY.search(self._read(n)) for n in self._files if _MODEL_HEADER.search(n)
        }
        return {
            name: bytes.fromhex(array[1].decode().replace("0x", "").replace(",", ""))
            for name, array in found.items()
            if array
        }

    def _labels(self) -> list[str]:
        for name, base in self._files.items():
            if base == "labels.txt":
                return parse_labels(self._read(name), f"{self._path}'s labels.txt")
        for name, base in self._files.items():
            if base in _LABEL_HEADERS and (array := _LABEL_ARRAY.search(self._read(name))):
                lines = (re.sub(rb"\\(.)", rb"\1", each) for each in _STRING.findall(array[1]))
                return parse_labels(b"\n".join(lines), f"{self._path}'s {base}")
        return []

    def _describe(self) -> str:
        if any(base.endswith("_compiled.cpp") for base in self._files.values()):
            return (
                "an Edge Impulse library whose model the EON Compiler has turned into C++. "
                "On the Deployment page, choose OpenMV library, or turn the EON Compiler off."
            )
        return describe_archive(self._path, set(self._files.values())) or (
            "a zip archive with no .tflite or .onnx model in it. Pass the model's own file."
        )
