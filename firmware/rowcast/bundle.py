"""Opens a bundle and checks all of it. Kernels run unchecked, so nothing runs before this."""

from __future__ import annotations

import json
import struct
from binascii import crc32
from typing import Any

from . import layout
from .network import Error, module

_DAMAGED = "the bundle is damaged or cut short: compile and push it again"


def _open(path: Any) -> Any:
    """`rowcast push` puts a bundle with mapped weights in ROMFS, under the same name."""
    for place in (path, "/rom/%s" % path):
        try:
            return open(place, "rb")
        except OSError:
            pass
    raise Error("cannot open %s: check the name, or use `rowcast push`" % path)


class Bundle:
    """`source` is a path, or a buffer that holds the file's bytes."""

    def __init__(self, source: Any, suffix: str = layout.SPARE_SUFFIX, /) -> None:
        self.file: Any = None
        self.view: Any = None
        if not isinstance(source, str) and not hasattr(source, "__fspath__"):
            self.view = memoryview(source)
        else:
            self.file = _open(source)
            try:
                self.view = memoryview(self.file)  # a file in ROMFS
            except TypeError:
                pass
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
        header = self.read(0, layout.HEADER_BYTES)
        if len(header) < layout.HEADER_BYTES or bytes(header[:4]) != layout.MAGIC:
            raise Error("not a bundle: make one with `rowcast compile`")
        _, self._version, count, size, checksum = struct.unpack(layout.HEADER_FORMAT, header)
        if not 1 <= self._version <= layout.FORMAT_VERSION:
            raise Error("bundle format %d is unknown: upgrade rowcast and flash it" % self._version)
        intact = count == layout.SECTIONS and len(self.read(size - 1, 2)) == 1
        self._directory = self.read(layout.HEADER_BYTES, layout.SECTIONS * layout.SECTION_BYTES)
        intact = intact and crc32(self._directory) == checksum
        block = bytearray(512)
        for index in range(layout.SECTIONS):
            intact = intact and self._is_intact(index, size, block)
        if not intact:
            raise Error(_DAMAGED)

    def _is_intact(self, index: int, end: int, block: bytearray) -> bool:
        offset, size, expected = self.locate(index)
        if offset + size > end:
            return False
        if self.view is not None:
            return crc32(self.view[offset : offset + size]) == expected
        # One block, used again: garbage would scatter what load() keeps, and split the heap.
        checksum = 0
        self.file.seek(offset)
        for _ in range(size // len(block)):
            self.file.readinto(block)
            checksum = crc32(block, checksum)
        return crc32(self.file.read(size % len(block)), checksum) == expected

    def locate(self, index: int, /) -> tuple[int, ...]:
        """A section's offset, size and checksum."""
        position = index * layout.SECTION_BYTES
        return struct.unpack_from(layout.SECTION_FORMAT, self._directory, position)

    def read(self, offset: int, size: int, /) -> Any:
        if not 0 <= offset <= layout.MAX_BUNDLE_BYTES:
            return b""
        if self.view is not None:
            return self.view[offset : offset + size]
        self.file.seek(offset)
        return self.file.read(size)

    def section(self, index: int, /) -> Any:
        offset, size, _ = self.locate(index)
        return self.read(offset, size)

    def manifest(self) -> Any:
        """It is in the current format, whichever format the bundle has."""
        manifest = json.loads(bytes(self.section(layout.SECTION_MANIFEST)))
        # No checksum covers the version, so the manifest must agree with it.
        if manifest.get("format", 1) != self._version:
            raise Error(_DAMAGED)
        return module("format1").upgrade(manifest) if self._version == 1 else manifest

    def close(self) -> None:
        if self.file:
            self.file.close()
