"""Reads a bundle's name and version from its first bytes, without loading or checking the rest."""

from __future__ import annotations

import io
import struct
from binascii import crc32
from collections.abc import Callable
from typing import Any

from . import layout
from .network import Error


def identity_of(source: Any) -> tuple[str, str]:
    """The name and the version of the bundle that `rowcast.load(source)` would load."""
    if not isinstance(source, str):
        head = bytes(memoryview(source)[: layout.BODY_START + layout.MAX_IDENTITY_BYTES])
        return identity_in(read_head(io.BytesIO(head).read), "")
    for place in (source, "/rom/" + source):
        try:
            return identity_in(head_of_file(place), source)
        except OSError:
            pass
    raise Error("cannot open %s: check the name, or use `rowcast push`" % source)


def head_of_file(path: str, /) -> bytes:
    """While an update is copied over a file on FAT, that file is short and its spare stands in."""
    try:
        with open(path, "rb") as file:
            head = read_head(file.read)
            if file.seek(0, 2) == size_in(head):
                return head
        raise Error("the bundle is damaged or cut short: compile and push it again")
    except Error as error:
        try:
            with open(path + layout.SPARE_SUFFIX, "rb") as file:
                return read_head(file.read)
        except OSError:
            raise error


def read_head(read: Callable[[int], bytes], /) -> bytes:
    """Reads and checks a bundle's header, directory and identity, and no byte beyond them."""
    head = read(4)
    if head != layout.MAGIC:
        raise Error("not a bundle, since it starts with %r: make one with `rowcast compile`" % head)
    head += read(layout.BODY_START - 4)
    if len(head) == layout.BODY_START:
        _, form, _, size, expected = struct.unpack_from(layout.HEADER_FORMAT, head)
        if not 1 <= form <= layout.FORMAT_VERSION:
            raise Error("bundle format %d is unknown: upgrade rowcast and flash it" % form)
        if crc32(head[layout.HEADER_BYTES :]) == expected:
            sections = [_section(head, index) for index in range(layout.SECTIONS)]
            _, length, expected = sections[layout.SECTION_IDENTITY] if form > 1 else (0, 0, 0)
            # No checksum covers the size, so it must agree with the directory.
            if size == max(each[0] + each[1] for each in sections):
                head += read(min(length, layout.MAX_IDENTITY_BYTES))
                if crc32(head[layout.BODY_START :]) == expected:
                    return head
    raise Error("the bundle is damaged or cut short: compile and push it again")


def _section(head: bytes, index: int) -> Any:
    at = layout.HEADER_BYTES + index * layout.SECTION_BYTES
    return struct.unpack_from(layout.SECTION_FORMAT, head, at)


def size_in(head: bytes, /) -> Any:
    return struct.unpack_from(layout.HEADER_FORMAT, head)[3]


def identity_in(head: bytes, path: str, /) -> tuple[str, str]:
    """Where the compiler was given none, the file's name and the bundle's checksum serve."""
    name, version, _ = (head[layout.BODY_START :].decode() or "\n\n").split("\n")
    checksum = struct.unpack_from(layout.HEADER_FORMAT, head)[4]
    return name or path.split("/")[-1].rsplit(".", 1)[0], version or "%08x" % checksum
