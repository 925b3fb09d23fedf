"""Writes files on a board so that a failure leaves the old ones as they were."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

from ..errors import RowcastError
from .connection import Connection
from .scripts import call

# Takes the bytes sent so far, and the bytes to send in all.
Progress = Callable[[int, int], None]

DAMAGED = (
    "A file was damaged on its way to the board, so nothing was replaced. "
    "Check the cable, and try again."
)
_BLOCK_OVERHEAD = 8  # littlefs links a file's blocks with two pointers each, on average
_FOLDER_BLOCKS = 2


def staged_path(folder: str, name: str) -> str:
    """Names of this form are ours, so any that a broken transfer left behind can go."""
    return posixpath.join(folder, f".rowcast-{name}.partial")


class Space(NamedTuple):
    total: int
    free: int
    block: int


@dataclass
class Change:
    """Files to write under staged names, and the renames that then put them to use."""

    sends: dict[str, bytes] = field(default_factory=dict)
    copies: dict[str, tuple[str, int]] = field(default_factory=dict)  # from a path, of a size
    renames: list[tuple[str, str]] = field(default_factory=list)

    @property
    def sent_bytes(self) -> int:
        return sum(map(len, self.sends.values()))

    def replace(self, path: str, data: bytes) -> str:
        """Returns where the file will be until the switch."""
        staged = staged_path(posixpath.dirname(path), str(len(self.sends)))
        self.sends[staged] = data
        self.renames.append((staged, path))
        return staged


class Storage:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.ask: Callable[..., Any] = partial(connection.ask, "storage")
        self.home: str = self.ask("os.getcwd")

    def exists(self, path: str) -> bool:
        return bool(self.ask("exists", path))

    def starts_with(self, path: str, data: bytes) -> bool:
        return bool(self.ask("head", path, len(data)) == data)

    def holds(self, path: str, data: bytes) -> bool:
        return bool(self.ask("holds", path, len(data), crc32(data)))

    def space(self) -> Space:
        _, block, blocks, _, free_blocks, *_ = self.ask("os.statvfs", self.home)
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
        """Checks the space, writes the staged files, and reads those that it sent back."""
        sizes = {path: len(data) for path, data in change.sends.items()}
        if not sizes and not change.copies:
            return
        self._check_space(sizes | {path: size for path, (_, size) in change.copies.items()})
        for target, (source, _) in change.copies.items():
            self.ask("copy", source, target)
        chunk_bytes, done = self.connection.chunk_bytes(), 0

        def on_sent(count: int) -> None:
            if progress:
                progress(done + count, change.sent_bytes)

        for path, data in change.sends.items():
            source = call("receive", path, len(data), chunk_bytes)
            self.connection.feed(source, data, chunk_bytes, on_sent)
            if not self.holds(path, data):
                raise RowcastError(DAMAGED)
            done += len(data)

    def switch(self, change: Change) -> None:
        """One command, so that a lost connection cannot stop it halfway."""
        self.ask("rename_all", change.renames)

    def _check_space(self, sizes: Mapping[str, int]) -> None:
        _, free, block = self.space()
        if block <= _BLOCK_OVERHEAD:
            raise RowcastError("The board has no filesystem. Create or mount one, and try again.")
        blocks = sum(-(-size // (block - _BLOCK_OVERHEAD)) for size in sizes.values())
        blocks += _FOLDER_BLOCKS * len(set(map(posixpath.dirname, sizes)) - {self.home})
        if blocks * block > free:
            raise RowcastError(
                f"This needs {blocks * block:,} bytes of flash, and the board has "
                f"{free:,} free. Remove files with `mpremote rm` (an old copy "
                "is kept until the new one is whole), or use a smaller model."
            )

    def _remove_staged(self, folders: Iterable[str]) -> None:
        prefix, suffix = staged_path("", "*").split("*")
        if folders:
            self.ask("imported_runtime")  # the import undoes a swap that was cut short
        for folder in (self.home, *folders):
            for name in self.ask("names_in", folder):
                if name.startswith(prefix) and name.endswith(suffix):
                    self.ask("remove", posixpath.join(folder, name))
