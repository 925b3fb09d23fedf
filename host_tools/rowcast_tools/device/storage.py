"""Writes files on a board so that a failure leaves the old ones as they were."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from typing import Any, NamedTuple
from zlib import compress, crc32

from ..errors import RowcastError
from ..files import HEAD_BYTES, Kind
from .connection import Connection
from .scripts import BoardError, call, script

# Takes the bytes sent so far, and the bytes to send in all.
Progress = Callable[[int, int], None]

DAMAGED = (
    "A file was damaged on its way to the board, so nothing was replaced. "
    "Check the cable, and try again."
)
_BLOCK_OVERHEAD = 8  # littlefs links a file's blocks with two pointers each, on average
_FOLDER_BLOCKS = 2
# littlefs keeps a tiny file inside its folder, which grows by a block for about this many.
_TINY_BYTES, _TINY_FILES_PER_BLOCK = 100, 12
_WINDOW_BITS = 11  # The board needs a buffer of this size to expand a chunk.
_FINISHER_MARK = "# An install by rowcast was cut short. This finishes it, and is then replaced.\n"
# If the finisher is still in place, a restart would only run it again, for ever.
_RESTART = """
sync()
if __name__ == "__main__" and head({path!a}, {size}) != {mark!r}:
    __import__("machine").soft_reset()
"""


def staged_path(folder: str, name: str) -> str:
    """Only Rowcast uses such names, so it may remove any that a broken transfer left behind."""
    return posixpath.join(folder, f".rowcast-{name}.partial")


def _chunks_of(data: bytes, chunk_bytes: int, compresses: bool) -> tuple[list[bytes], list[int]]:
    """What to send, and each chunk's size, which is negative if the chunk is compressed."""
    chunks, sizes = [], []
    for start in range(0, len(data), chunk_bytes):
        plain = data[start : start + chunk_bytes]
        packed = compress(plain, 9, -_WINDOW_BITS) if compresses else plain
        chunks.append(min(plain, packed, key=len))
        sizes.append(len(plain) if chunks[-1] is plain else -len(packed))
    return chunks, sizes


def _blocks_of(size: int, block: int) -> float:
    if size <= _TINY_BYTES:
        return 1 / _TINY_FILES_PER_BLOCK
    return -(-size // (block - _BLOCK_OVERHEAD))


class NoRoom(RowcastError):
    """A filesystem has too little free space."""


class Space(NamedTuple):
    total: int
    free: int
    block: int


@dataclass
class Change:
    """Files to write under staged names, and the switch that then puts them to use.

    The switch does the renames, and then the steps. A step that is done is harmless to repeat.
    """

    sends: dict[str, bytes] = field(default_factory=dict)
    copies: dict[str, tuple[str, int]] = field(default_factory=dict)  # source path and size
    renames: list[tuple[str, str]] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    scripts: set[str] = field(default_factory=lambda: {"storage"})  # which the switch calls

    @property
    def sent_bytes(self) -> int:
        return sum(map(len, self.sends.values()))

    @property
    def sizes(self) -> dict[str, int]:
        """Of each file that is to be written."""
        sent = {path: len(data) for path, data in self.sends.items()}
        return sent | {path: size for path, (_, size) in self.copies.items()}

    def replace(self, path: str, data: bytes) -> str:
        """Returns where the file will be until the switch."""
        staged = staged_path(posixpath.dirname(path), str(len(self.sends)))
        self.sends[staged] = data
        self.then("storage", "put_in_place", staged, path)
        return staged

    def then(self, name: str, function: str, *arguments: object) -> None:
        """Adds a step: a function in that file of on_board/."""
        self.scripts.add(name)
        self.steps.append(call(function, *arguments))

    def end_with_program(self, path: str, data: bytes) -> None:
        """While the steps run, the board's program is one that repeats them.

        So after a power cut, no program starts with a bundle that was meant for another.
        """
        self.replace(path, data)
        if len(self.steps) > 1:
            staged = staged_path(posixpath.dirname(path), "finisher")
            source = "\n".join([_FINISHER_MARK, script(*sorted(self.scripts)), *self.steps])
            mark = _FINISHER_MARK.encode()
            source += _RESTART.format(path=path, size=len(mark), mark=mark)
            self.sends[staged] = source.encode()
            self.renames.append((staged, path))


class Storage:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.ask: Callable[..., Any] = partial(connection.ask, "storage")
        self.home: str = self.ask("os.getcwd")
        self.program = posixpath.join(self.home, "main.py")
        self._finish_switch()

    def _finish_switch(self) -> None:
        """Completes a switch that was cut short, if the board has not restarted since."""
        if self.head(self.program).startswith(_FINISHER_MARK.encode()):
            source = f"{call('open', self.program)}.read()"
            self.connection.execute(f"exec({source}, {{'__name__': ''}})")
            self.connection.reset()

    def exists(self, path: str) -> bool:
        return bool(self.ask("exists", path))

    def head(self, path: str, size: int = HEAD_BYTES) -> bytes:
        return bytes(self.ask("head", path, size))

    def may_replace(self, path: str, kind: Kind) -> bool:
        return not self.ask("is_folder", path) and kind.may_replace(path, self.head(path))

    def holds(self, path: str, data: bytes) -> bool:
        return bool(self.ask("holds", path, len(data), crc32(data)))

    def space(self, folder: str | None = None) -> Space:
        _, block, blocks, _, free_blocks, *_ = self.ask("space_at", folder or self.home)
        return Space(block * blocks, block * free_blocks, block)

    @contextmanager
    def tidy(self, *folders: str) -> Iterator[None]:
        """Removes staged files from those folders and the home, before the block and after it."""
        self._remove_staged(folders)
        try:
            yield
        except BaseException:
            # If the board is out of reach, the next transfer does this.
            with suppress(RowcastError):
                self.connection.reset()
                self._remove_staged(folders)
            raise
        self._remove_staged(folders)

    @contextmanager
    def temporary(self, data: bytes) -> Iterator[str]:
        """The path of a file that lasts for the block, which may reset the board."""
        path = staged_path(self.home, "0")
        with self.tidy():
            self.stage(Change({path: data}))
            yield path
            self.connection.reset()  # which closes the file, and frees the heap

    def stage(self, change: Change, progress: Progress | None = None) -> None:
        """Checks the space, writes the staged files, and checks that they arrived whole."""
        if not change.sizes:
            return
        self.check_space(change.sizes)
        for target, (source, _) in change.copies.items():
            self.ask("copy", source, target)
        chunk_bytes, done = self.connection.chunk_bytes(), 0
        can_inflate = self.ask("can_inflate")

        def on_sent(size: int, chunks: int) -> None:
            if progress:
                progress(done + min(size, chunks * chunk_bytes), change.sent_bytes)

        for path, data in change.sends.items():
            chunks, sizes_sent = _chunks_of(data, chunk_bytes, can_inflate)
            source = call("receive", path, sizes_sent, chunk_bytes, _WINDOW_BITS)
            try:
                self.connection.feed_chunks(source, chunks, partial(on_sent, len(data)))
            except BoardError as error:
                if re.search(r"OSError: (22|.*EINVAL)", error.traceback):  # It would not expand.
                    raise RowcastError(DAMAGED) from None
                raise
            if not self.holds(path, data):
                raise RowcastError(DAMAGED)
            done += len(data)

    def switch(self, change: Change) -> None:
        """The switch is one command, so that a lost connection cannot stop it halfway."""
        self.connection.require(*sorted(change.scripts))
        steps = [call("rename_all", change.renames), *change.steps, "sync()"]
        self.connection.execute("\n".join(steps))

    def check_space(self, sizes: Mapping[str, int], freed: Mapping[str, int] | None = None) -> None:
        """Raises `NoRoom` unless files of those sizes fit, once those in `freed` have gone.

        A board with an SD card has two filesystems. They are told apart by their sizes.
        """
        written = set(map(posixpath.dirname, sizes))
        filesystems: dict[Space, list[str]] = {}
        for folder in sorted(written | set(map(posixpath.dirname, freed or ()))):
            filesystems.setdefault(self.space(folder), []).append(folder)
        for (_, free, block), folders in filesystems.items():
            if block <= _BLOCK_OVERHEAD:
                raise RowcastError(
                    "The board has no filesystem. Create or mount one, and try again."
                )
            needed, given = (
                sum(
                    _blocks_of(size, block)
                    for path, size in each
                    if posixpath.dirname(path) in folders
                )
                for each in (sizes.items(), (freed or {}).items())
            )
            blocks = ceil(needed) + _FOLDER_BLOCKS * len(written & set(folders) - {self.home})
            free += int(given) * block
            if blocks * block > free:
                raise NoRoom(
                    f"This needs {blocks * block:,} bytes of flash, and the board has {free:,} "
                    f"free in {folders[0].partition('/.rowcast-')[0] or '/'}. Remove files with "
                    "`mpremote rm` (an old copy is kept until the new one is whole), "
                    "or use a smaller model."
                )

    def _remove_staged(self, folders: Iterable[str]) -> None:
        prefix, suffix = staged_path("", "*").split("*")
        self._finish_switch()  # which needs its staged files
        if folders:
            self.ask("imported_runtime")  # the import undoes a swap that was cut short
        for folder in (self.home, *folders):
            for name in self.ask("names_in", folder):
                if name.startswith(prefix) and name.endswith(suffix):
                    self.ask("remove", posixpath.join(folder, name))
