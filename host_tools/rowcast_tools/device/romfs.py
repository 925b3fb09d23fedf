"""Adds a bundle to a board's ROMFS, aligned, and without disturbing what is there.

The first erase block becomes an index, whose records point at each file's data. A new file goes
into free blocks, where it can be checked and run. Rewriting the index then makes the switch.
"""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator
from copy import copy, deepcopy
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

from ..errors import RowcastError
from .scripts import call
from .storage import DAMAGED, Change, Progress, Space, Storage

_ALIGNMENT = 16  # the most that any mapped bundle needs
MOUNT = "/rom"
_MAGIC = b"\xd2\xcd\x31"
_PADDING, _POINTER, _FOLDER, _FILE = 1, 3, 4, 5
# Numbers have one width, so that the index's size does not depend on where the files go.
_NUMBER_BYTES = 4
_PAYLOAD_AT = len(_MAGIC) + _NUMBER_BYTES
_JOURNAL = ".rowcast-romfs.index"


class Extent(NamedTuple):
    offset: int
    size: int


Folder = dict[bytes, "Folder | Extent"]


class NoRoomInRom(RowcastError):
    """The ROMFS has no free run of blocks that is long enough."""


class Romfs:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._connection = storage, storage.connection
        self._ask: Callable[..., Any] = partial(self._connection.ask, "rom")
        self._journal = posixpath.join(storage.home, _JOURNAL)
        self._size, self._block = self._ask("geometry")
        self._root: Folder = {}
        self._used: set[int] = set()
        self.is_writable = 0 < self._block < self._size
        if self.is_writable:
            self._read()

    def _read(self) -> None:
        contents = self._ask("contents")
        if self._storage.exists(self._journal):  # the power failed during a switch
            if contents and contents[0]:
                self._storage.ask("remove", self._journal)
            else:
                self._ask("write_index", self._journal)
                self._connection.reset()  # which mounts the new index
                contents = self._ask("contents")
        self.is_writable = contents is not None
        entries, headers = contents or ([], [])
        self._root = _folder_of(entries)
        self._headers = [Extent(0, 1), *(Extent(start, stop - start) for start, stop in headers)]
        self._find_used()

    def _find_used(self) -> None:
        self._used = self._blocks([*self._headers, *(each for _, _, each in _files(self._root))])

    def _blocks(self, extents: Iterable[Extent]) -> set[int]:
        block = self._block
        spans = (range(at // block, (at + size - 1) // block + 1) for at, size in extents if size)
        return {number for span in spans for number in span}

    def _free_runs(self) -> Iterator[Extent]:
        start = 0
        for stop in [*sorted(self._used), self._size // self._block]:
            yield Extent(start * self._block, (stop - start) * self._block)
            start = stop + 1

    def space(self) -> Space:
        """The free space is the size of the largest file that would fit."""
        if not self.is_writable:
            return Space(0, 0, 0)
        return Space(self._size, max(run.size for run in self._free_runs()), self._block)

    def _allocate(self, size: int) -> Extent:
        runs = [run for run in self._free_runs() if run.size >= size]
        if not runs:
            raise NoRoomInRom(
                f"This needs {size:,} bytes of ROMFS in one piece, and the board has "
                f"{self.space().free:,} free (an old copy is kept until the new one is whole). "
                "Compile with --weights file."
            )
        extent = Extent(min(runs, key=lambda run: run.size).offset, size)
        self._used |= self._blocks([extent])
        return extent

    def holds(self, name: str, data: bytes) -> bool:
        extent = self._root.get(name.encode())
        if not isinstance(extent, Extent) or extent.offset % _ALIGNMENT or extent.size != len(data):
            return False
        return bool(self._ask("checksum", *extent) == crc32(data))

    def without(self, name: str) -> Romfs:
        """The same partition, with that file's blocks taken for free. Nothing is written yet."""
        other = copy(self)
        other._root = deepcopy(self._root)
        other._root.pop(name.encode(), None)
        other._find_used()
        return other

    def check_space(self, name: str, size: int) -> None:
        """Raises `NoRoomInRom` unless `stage` would find room."""
        self.without("")._place(name, size)

    def _place(self, name: str, size: int) -> tuple[Extent, list[tuple[int, int, int]]]:
        """Where the file goes, and the moves that clear the index's blocks of other files."""
        self._root[name.encode()] = Extent(0, 0)
        index = self._blocks([Extent(0, len(self._index()))])
        self._used |= index
        self._root[name.encode()] = placed = self._allocate(size)
        moves = []
        for folder, key, extent in _files(self._root):
            if self._blocks([extent]) & index:
                # The file keeps its alignment, in case its reader relies on that.
                skew = extent.offset % _ALIGNMENT
                room = self._allocate(extent.size + skew)
                moves.append((extent.offset - skew, *room))
                folder[key] = Extent(room.offset + skew, extent.size)
        return placed, moves

    def stage(self, name: str, data: bytes, change: Change, progress: Progress | None) -> Extent:
        """Writes the data, and adds the rewriting of the index to the change."""
        placed, moves = self._place(name, len(data))
        chunk_bytes = self._connection.chunk_bytes()
        self._connection.require("rom")
        on_sent = (lambda count: progress(count, len(data))) if progress else None
        source = call("receive_in_rom", *placed, chunk_bytes)
        self._connection.feed(source, data, chunk_bytes, on_sent)
        if not self.holds(name, data) or not all(self._ask("copy_in_rom", *m) for m in moves):
            raise RowcastError(DAMAGED)
        change.replace(self._journal, self._index())
        change.then("rom", "write_index", self._journal)
        return placed

    def _index(self) -> bytes:
        """Encodes the records. The last is padding, which makes the firmware skip the data."""
        records = _records(self._root)
        rest = self._size - _PAYLOAD_AT
        padding = bytes([_PADDING]) + _number(rest - len(records) - 1 - _NUMBER_BYTES)
        return _MAGIC + _number(rest) + records + padding


def _folder_of(entries: list[Any]) -> Folder:
    # The firmware finds the first record of a name.
    folder: Folder = {}
    for name, entry in entries:
        folder.setdefault(name, _folder_of(entry) if isinstance(entry, list) else Extent(*entry))
    return folder


def _files(folder: Folder) -> Iterator[tuple[Folder, bytes, Extent]]:
    for name, entry in folder.items():
        if isinstance(entry, Extent):
            yield folder, name, entry
        else:
            yield from _files(entry)


def _number(value: int) -> bytes:
    groups = [value >> 7 * place & 127 for place in reversed(range(_NUMBER_BYTES))]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def _record(kind: int, payload: bytes) -> bytes:
    return bytes([kind]) + _number(len(payload)) + payload


def _records(folder: Folder) -> bytes:
    records = b""
    for name, entry in folder.items():
        if isinstance(entry, Extent):
            place = _number(entry.size) + _number(max(0, entry.offset - _PAYLOAD_AT))
            kind, inside = _FILE, _record(_POINTER, place)
        else:
            kind, inside = _FOLDER, _records(entry)
        records += _record(kind, _number(len(name)) + name + inside)
    return records
