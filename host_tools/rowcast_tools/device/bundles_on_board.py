"""Finds the bundles that a board has, and reads what the host must know of them."""

from __future__ import annotations

import json
import posixpath
import struct
from typing import cast
from zlib import crc32

from rowcast import format1, layout

from ..ir.manifest import Manifest
from .romfs import MOUNT
from .storage import Storage

_PART_BYTES = 1024


def bundle_paths(storage: Storage) -> list[str]:
    folders = (storage.home, MOUNT)
    names = ((folder, name) for folder in folders for name in storage.ask("names_in", folder))
    return [posixpath.join(folder, name) for folder, name in names if name.endswith(".rcb")]


def manifest_at(storage: Storage, path: str) -> Manifest | None:
    """It is None for a file that is no bundle, is damaged, or has a later format."""
    head = storage.head(path, layout.BODY_START)
    if not is_complete(storage, path):
        return None
    at = layout.HEADER_BYTES + layout.SECTION_MANIFEST * layout.SECTION_BYTES
    start, size, checksum = struct.unpack_from(layout.SECTION_FORMAT, head, at)
    parts = ((at, min(_PART_BYTES, size - at)) for at in range(0, size, _PART_BYTES))
    text = b"".join(storage.ask("part_of", path, start + at, count) for at, count in parts)
    if crc32(text) != checksum:
        return None
    manifest = json.loads(text)
    return cast(Manifest, manifest if "format" in manifest else format1.upgrade(manifest))


def is_complete(storage: Storage, path: str) -> bool:
    """Whether the file has a sound header of a known format, and the size that it gives."""
    head = storage.head(path, layout.BODY_START).ljust(layout.BODY_START)
    magic, form, _, size, checksum = struct.unpack_from(layout.HEADER_FORMAT, head)
    is_sound = magic == layout.MAGIC and crc32(head[layout.HEADER_BYTES :]) == checksum
    return bool(is_sound and form <= layout.FORMAT_VERSION and size == storage.ask("size_of", path))
