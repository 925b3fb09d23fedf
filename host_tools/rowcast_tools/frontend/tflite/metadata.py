"""Reads TFLite Metadata: a flatbuffer inside the model, and a zip of files appended to it."""

from __future__ import annotations

import io
import lzma
import struct
import zipfile
import zlib
from contextlib import suppress

import tflite
from flatbuffers.number_types import Float32Flags, Uint8Flags
from flatbuffers.table import Table

from ...errors import RowcastError
from ...ir.program import OwnPixels
from ..labels import parse_labels
from ..limits import MAX_METADATA_BYTES
from ..metadata import Metadata, from_properties, literal, standardising

# The fields that matter here, by their numbers in the metadata's schema.
_SUBGRAPHS = 3
_INPUTS, _OUTPUTS = 2, 3
_PROCESS_UNITS, _FILES = 4, 6
_UNIT_KIND, _UNIT_OPTIONS = 0, 1
_MEAN, _STD = 0, 1
_FILE_NAME, _FILE_KIND = 0, 2
_NORMALISATION = 1
_LABEL_KINDS = (2, 3)  # for the places on an axis, and for the values of a tensor
_ULTRALYTICS_FILES = ("metadata.json", "temp_meta.txt", "TFLITE_ULTRALYTICS_METADATA.json")
_MOST_ENTRIES = 64
_DAMAGE = (
    *(struct.error, ValueError, TypeError, LookupError, OverflowError, AttributeError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError),
    RowcastError,
)


def read_metadata(data: bytes) -> Metadata:
    """The model runs without its metadata, so any part of that which is damaged is passed over."""
    found, names = Metadata(), []
    with suppress(*_DAMAGE):
        graph = _tables(_root(data), _SUBGRAPHS)[0]
        names = [name for each in _tables(graph, _OUTPUTS) for name in _label_files(each)]
        found = Metadata(pixels=_pixels(_tables(graph, _INPUTS)[0]))
    with suppress(*_DAMAGE), zipfile.ZipFile(io.BytesIO(data)) as archive:
        small = [
            each.filename for each in archive.infolist() if each.file_size <= MAX_METADATA_BYTES
        ]
        for name in set(small).intersection(_ULTRALYTICS_FILES):
            return from_properties(literal(archive.read(name).decode())).over(found)
        # Any further files of labels are translations.
        for name in (name for name in names if name in small):
            return found._replace(labels=parse_labels(archive.read(name), name))
    return found


def _root(data: bytes) -> Table:
    model = tflite.Model.GetRootAs(data)
    entries = map(model.Metadata, range(min(model.MetadataLength(), _MOST_ENTRIES)))
    buffers = {entry.Name(): entry.Buffer() for entry in entries}
    inner = model.Buffers(buffers[b"TFLITE_METADATA"]).DataAsNumpy().tobytes()
    return Table(inner, struct.unpack_from("<I", inner)[0])


def _pixels(tensor: Table) -> OwnPixels | None:
    for unit in _tables(tensor, _PROCESS_UNITS):
        if _byte(unit, _UNIT_KIND) == _NORMALISATION:
            options = Table(unit.Bytes, unit.Indirect(unit.Pos + _offset(unit, _UNIT_OPTIONS)))
            return standardising(_floats(options, _MEAN), _floats(options, _STD))
    return None


def _label_files(tensor: Table) -> list[str]:
    files = (each for each in _tables(tensor, _FILES) if _byte(each, _FILE_KIND) in _LABEL_KINDS)
    return [each.String(each.Pos + _offset(each, _FILE_NAME)).decode() for each in files]


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _byte(table: Table, field: int) -> int:
    return int(table.GetSlot(4 + 2 * field, 0, Uint8Flags))


def _floats(table: Table, field: int) -> list[float]:
    at = _offset(table, field)
    return list(table.GetVectorAsNumpy(Float32Flags, at)[:_MOST_ENTRIES].tolist()) if at else []


def _tables(table: Table, field: int) -> list[Table]:
    at = _offset(table, field)
    count = min(table.VectorLen(at), _MOST_ENTRIES) if at else 0
    return [Table(table.Bytes, table.Indirect(table.Vector(at) + 4 * n)) for n in range(count)]
