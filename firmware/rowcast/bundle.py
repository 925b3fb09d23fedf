"""Opens a bundle and checks all of it. Kernels run unchecked, so nothing runs before this."""

from __future__ import annotations

import json
import struct
from binascii import crc32
from typing import Any

from . import layout
from .network import Error, forget, module
from .sections import DAMAGED, Sections

_BLOCKS_A_COLLECTION = 32


class Bundle(Sections):
    """Its `source` is the one that was given, or else the path of a whole spare file."""

    def __init__(self, source: Any, suffix: str = layout.SPARE_SUFFIX, /) -> None:
        Sections.__init__(self, source)
        self.source = source
        try:
            self._check()
        except BaseException as error:
            self.close()
            if not (suffix and self.file and isinstance(error, Error)):
                raise
            try:  # If the power failed while update.py was copying, its spare file is whole.
                Bundle.__init__(self, "%s%s" % (source, suffix), "")
            except Error:
                raise error

    def _check(self) -> None:
        if len(self.head) < layout.HEADER_BYTES or self.head[:4] != layout.MAGIC:
            raise Error("not a bundle: make one with `rowcast compile`")
        _, version, count, size, checksum = struct.unpack_from(layout.HEADER_FORMAT, self.head)
        if not 1 <= version <= layout.FORMAT_VERSION:
            raise Error("bundle format %d is unknown: upgrade rowcast and flash it" % version)
        intact = count == layout.SECTIONS and len(self.read(size - 1, 2)) == 1
        intact = intact and crc32(self.head[layout.HEADER_BYTES :]) == checksum
        block = bytearray(512)
        for index in range(layout.SECTIONS):
            intact = intact and self._is_intact(index, size, block)
        if not intact:
            raise Error(DAMAGED)

    def _is_intact(self, index: int, end: int, block: bytearray) -> bool:
        offset, size, expected = self.locate(index)
        if offset + size > end:
            return False
        if self.view is not None:
            return crc32(self.view[offset : offset + size]) == expected
        checksum = 0
        self.file.seek(offset)
        for count in range(size // len(block)):
            # Each sum is an object. Stray data can look like its address, and would keep it
            # wherever it lay, so they must not spread over the heap.
            if count % _BLOCKS_A_COLLECTION == _BLOCKS_A_COLLECTION - 1:
                forget()
            self.file.readinto(block)
            checksum = crc32(block, checksum)
        return crc32(self.file.read(size % len(block)), checksum) == expected

    def manifest(self) -> Any:
        """It is in the current format, whichever format the bundle has."""
        manifest = json.loads(bytes(self.section(layout.SECTION_MANIFEST)))
        version = self.head[layout.HEADER_VERSION]
        # No checksum covers the version, so the manifest must agree with it.
        if manifest.get("format", 1) != version:
            raise Error(DAMAGED)
        return module("format1").upgrade(manifest) if version == 1 else manifest
