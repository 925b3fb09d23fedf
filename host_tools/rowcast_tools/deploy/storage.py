"""Writes files on a board so that a failure leaves the old ones as they were."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from zlib import crc32

from ..errors import RowcastError
from .connection import Connection
from .scripts import call, script

# Takes the bytes sent so far, and the bytes to send in all.
Progress = Callable[[int, int], None]

# Names of this form are ours, so any that a broken transfer left behind can go.
_STAGED_PREFIX, _STAGED_SUFFIX = ".rowcast-", ".partial"
_MAX_CHUNK_BYTES = 12288
_BLOCK_OVERHEAD = 8  # littlefs links a file's blocks with two pointers each, on average


class Storage:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._install_script()
        self.home: str = self._ask("os.getcwd")

    def _install_script(self) -> None:
        self._connection.execute("import gc\n" + script("receiver", "storage"))

    def _ask(self, function: str, *arguments: str | int) -> Any:
        return self._connection.evaluate(call(function, *arguments))

    def exists(self, path: str) -> bool:
        return bool(self._ask("exists", path))

    def starts_with(self, path: str, data: bytes) -> bool:
        return bool(self._ask("head", path, len(data)) == data)

    def holds(self, path: str, data: bytes) -> bool:
        return bool(self._ask("holds", path, len(data), crc32(data)))

    def runtime_path(self) -> str | None:
        """The file that `import rowcast` finds on the board."""
        path: str | None = self._ask("runtime_path")
        return path

    def write(
        self, folder: str, files: Mapping[str, bytes], progress: Progress | None = None
    ) -> int:
        """Replaces files once all have arrived intact. Returns the bytes that it had to send."""
        paths = {posixpath.join(folder, name): data for name, data in files.items()}
        changed = {path: data for path, data in paths.items() if not self.holds(path, data)}
        for staged, path in zip(
            self._stage(folder, list(changed.values()), progress), changed, strict=True
        ):
            self._ask("os.rename", staged, path)
        return sum(map(len, changed.values()))

    @contextmanager
    def temporary(self, data: bytes) -> Iterator[str]:
        """The path of a file that lasts for the block, which may reset the board."""
        (path,) = self._stage(self.home, [data], None)
        try:
            yield path
        finally:
            self._clean_up(self.home)

    def _stage(self, folder: str, files: Sequence[bytes], progress: Progress | None) -> list[str]:
        self._ask("make_folder", folder)
        self._remove_staged(folder)
        self._check_space(folder, files)
        names = (f"{_STAGED_PREFIX}{number}{_STAGED_SUFFIX}" for number in range(len(files)))
        paths = [posixpath.join(folder, name) for name in names]
        # A chunk is in RAM as text and as bytes, and base64 works in threes.
        free = self._connection.evaluate("gc.collect() or gc.mem_free()")
        chunk_bytes = min(_MAX_CHUNK_BYTES, free // 8) // 3 * 3
        done, total = 0, sum(map(len, files))

        def on_sent(count: int) -> None:
            if progress:
                progress(done + count, total)

        try:
            for path, data in zip(paths, files, strict=True):
                source = call("receive", path, len(data), chunk_bytes)
                self._connection.feed(source, data, chunk_bytes, on_sent)
                if not self.holds(path, data):
                    raise RowcastError(
                        "A file was damaged on its way to the board, so nothing was replaced. "
                        "Check the cable, and try again."
                    )
                done += len(data)
        except BaseException:
            self._clean_up(folder)
            raise
        return paths

    def _check_space(self, folder: str, files: Sequence[bytes]) -> None:
        _, block, _, _, free_blocks, *_ = self._ask("os.statvfs", folder)
        blocks = sum(-(-len(data) // (block - _BLOCK_OVERHEAD)) for data in files)
        if blocks > free_blocks:
            raise RowcastError(
                f"This needs {blocks * block:,} bytes of flash, and the board has "
                f"{free_blocks * block:,} free. Remove files with `mpremote rm` (an old copy "
                "is kept until the new one is whole), or use a smaller model."
            )

    def _remove_staged(self, folder: str) -> None:
        self._ask("remove_matching", folder, _STAGED_PREFIX, _STAGED_SUFFIX)

    def _clean_up(self, folder: str) -> None:
        # If the board is out of reach, the next transfer does this.
        with suppress(RowcastError):
            self._connection.reset()
            self._install_script()
            self._remove_staged(folder)
