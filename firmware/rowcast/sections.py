"""Reads the sections of a bundle. It trusts the bytes, so bundle.py checks them first."""

from __future__ import annotations

import struct
from typing import Any

from . import layout
from .network import Error

DAMAGED = "the bundle is damaged or cut short: compile and push it again"


def _open(path: Any) -> Any:
    """`rowcast push` puts a bundle with mapped weights in ROMFS, under the same name."""
    for place in (path, "/rom/%s" % path):
        try:
            return open(place, "rb")
        except OSError:
            pass
    raise Error("cannot open %s: check the name, or use `rowcast push`" % path)


class Sections:
    """`source` is a path, or a buffer that holds the file's bytes."""

    def __init__(self, source: Any, /) -> None:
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
        self.head = bytes(self.read(0, layout.BODY_START))  # the header and the directory
        # Enough of the checksum to tell bundles apart. A larger number would take heap.
        self.mark = int.from_bytes(self.head[layout.HEADER_CHECKSUM :][:3], "little")

    def locate(self, index: int, /) -> tuple[int, ...]:
        """A section's offset, size and checksum."""
        position = layout.HEADER_BYTES + index * layout.SECTION_BYTES
        return struct.unpack_from(layout.SECTION_FORMAT, self.head, position)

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

    def close(self) -> None:
        if self.file:
            self.file.close()
