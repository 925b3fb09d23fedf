"""Replaces a bundle with one that arrives on a stream, and loses neither to a power cut.

The new bundle is written to a spare file, checked and self-tested. On littlefs one rename then
makes the switch. On FAT a rename takes several writes, and a cut between them can lose the file or
cross-link it. So there the spare is copied over the old file, and `load` takes the spare for as
long as that file is short.
"""

from __future__ import annotations

import os
import time
from typing import Any

from . import layout
from .identity import identity_in, read_head, size_in
from .network import Error, forget, module

_BLOCK_BYTES = 1024
_BLOCKS_PER_FLUSH = 8
_EAGAIN, _ENOSPC = 11, 28


def install(
    stream: Any,
    path: str = "net.rcb",
    net: Any = None,
    *,
    arena: Any = None,
    accept: Any = None,
    progress: Any = None,
    timeout: float = 10,
) -> tuple[str, str] | None:
    """Returns the new bundle's name and version, or None if `accept(name, version)` declines it.

    `net` is the network that is open on the old bundle. It is closed before the self-test, which
    needs its RAM. `progress(done, total)` is called after each block of 1 KB, even on FAT's copy.
    `timeout` is the seconds for which a stream may have nothing to give.
    """
    spare = path + layout.SPARE_SUFFIX
    try:
        source = _Source(stream, timeout)
        head = read_head(source.read)
        identity = identity_in(head, path)
        if accept and not accept(*identity):
            return None
        _settle(path, spare, progress)
        try:
            is_fat = _receive(source, head, path, spare, progress)
            _try_out(spare, net, arena)
        except BaseException:
            _discard(spare)
            raise
        if is_fat:
            _copy(spare, path, progress)
        else:
            os.rename(spare, path)
        return identity
    except MemoryError:
        raise Error("out of memory for the update: free some RAM first, such as a frame's buffer")
    except OSError as error:
        remedy = "remove some files" if error.errno == _ENOSPC else "check the path and the flash"
        raise Error("cannot write %s (%r): %s" % (path, error, remedy))


class _Source:
    """Gives exactly the bytes that are asked for, from any stream."""

    def __init__(self, stream: Any, timeout: float) -> None:
        if not hasattr(stream, "readinto"):
            stream = getattr(stream, "raw", stream)  # an HTTP response
        self._readinto = getattr(stream, "readinto", None) or getattr(stream, "recv_into", None)
        self._read: Any = getattr(stream, "read", None)
        if not (self._readinto or self._read):
            raise Error("an update must be a stream, with readinto() or read(): open it first")
        self._timeout = timeout
        self._count = 0

    def read(self, size: int) -> bytes:
        data = bytearray(size)
        self.readinto(memoryview(data))
        return bytes(data)

    def readinto(self, target: Any) -> None:
        heard = time.time()
        while len(target):
            count = self._take(target)
            if count:
                target = target[count:]
                self._count += count
                heard = time.time()
            elif count is None and time.time() - heard <= self._timeout:
                time.sleep(0.001)
            else:
                raise self._failure("stalled" if count is None else "ended")

    def _take(self, target: Any) -> Any:
        try:
            if self._readinto:
                return self._readinto(target)
            data = self._read(len(target))
        except OSError as error:
            if error.errno == _EAGAIN:
                return None
            raise self._failure("failed with %r" % error)
        if isinstance(data, str):
            raise Error("the stream gives text: open it in binary mode")
        target[: len(data or b"")] = data or b""
        return None if data is None else len(data)

    def _failure(self, what: str) -> Error:
        return Error("the stream %s after %d bytes: send the update again" % (what, self._count))


def _size_of(path: str) -> int:
    """It is -1 if there is no such file."""
    try:
        return os.stat(path)[6]
    except OSError:
        return -1


def _discard(path: str) -> None:
    if _size_of(path) >= 0:
        os.remove(path)


def _is_whole(path: str) -> bool:
    try:
        module("bundle").Bundle(path, "").close()
    except Error:
        return False
    finally:
        forget("bundle")
    return True


def _settle(path: str, spare: str, progress: Any) -> None:
    """Clears up after an update that was cut short, and refuses to lose a file of another kind."""
    if _size_of(path) >= 0:
        with open(path, "rb") as file:
            if not layout.MAGIC.startswith(file.read(4)):
                raise Error("%s is not a bundle, and would be lost: give another path" % path)
        if _size_of(spare) >= 0 and not _is_whole(path) and _is_whole(spare):
            _copy(spare, path, progress)
    _discard(spare)


def _receive(source: Any, head: bytes, path: str, spare: str, progress: Any) -> bool:
    """Returns whether the filesystem is FAT, which alone ignores the case of a name."""
    size = size_in(head)
    with open(spare, "wb") as file:
        is_fat = _size_of(path + layout.SPARE_SUFFIX.upper()) >= 0
        if hasattr(os, "statvfs"):  # CPython on Windows has none.
            _check_space(path, size, is_fat)
        file.write(head)
        _pour(source, file, len(head), size, is_fat, progress)
    return is_fat


def _check_space(path: str, size: int, is_fat: bool) -> None:
    space = __import__("os").statvfs(path[: path.rfind("/") + 1] or ".")
    block, free = space[1], space[4]
    # littlefs keeps 8 bytes of each block. On FAT, the copy gets back the old file's blocks.
    needed = size // (block if is_fat else block - 8) + 1
    if is_fat:
        needed += max(0, needed - max(0, _size_of(path)) // block)
    if needed > free:
        raise Error(
            "the update needs %d bytes of flash beside the old bundle, and %d are free: "
            "remove some files, or use `rowcast push --overwrite`" % (needed * block, free * block)
        )


def _pour(source: Any, file: Any, done: int, size: int, is_fat: bool, progress: Any) -> None:
    block = memoryview(bytearray(_BLOCK_BYTES))
    while done < size:
        part = block[: min(_BLOCK_BYTES - done % _BLOCK_BYTES, size - done)]
        source.readinto(part)
        if file.write(part) != len(part):
            raise OSError(_ENOSPC, "")
        done += len(part)
        if is_fat and not done % (_BLOCKS_PER_FLUSH * _BLOCK_BYTES):
            file.flush()  # A cut loses for good whatever space FAT has given out since.
        if progress:
            progress(done, size)


def _copy(spare: str, path: str, progress: Any) -> None:
    with open(spare, "rb") as source, open(path, "wb") as file:
        _pour(source, file, 0, _size_of(spare), True, progress)
    if not _is_whole(path):
        raise Error("the flash did not keep %s, so load() now takes %s" % (path, spare))
    os.remove(spare)


def _try_out(spare: str, net: Any, arena: Any) -> None:
    try:
        bundle = module("bundle").Bundle(spare, "")
    except Error:
        raise Error("the update was damaged on its way: send it again")
    try:
        manifest = bundle.manifest()
    finally:
        bundle.close()
    frame_bytes, is_mapped = manifest["frame_bytes"], manifest["mapped"]
    is_jpeg = manifest.get("self_test", {}).get("readings", "-")[0] == "jpeg"
    bundle = manifest = None
    if net:
        if frame_bytes != net.frame_bytes and not is_jpeg:
            raise Error(
                "the update takes frames of %d bytes, not %d: compile it for this camera, or close "
                "the network and leave it out" % (frame_bytes, net.frame_bytes)
            )
        net.close()
    forget("bundle")
    try:
        module("selftest").check(spare, arena)
    except (Error, ImportError, MemoryError) as error:
        raise _refusal(error, is_mapped)
    finally:
        forget("selftest", "jpeg_selftest")


def _refusal(error: BaseException, is_mapped: bool) -> Error:
    cause = str(error)
    if "no module named" in cause:
        name = cause.split("'")[1]
        cause = "this board lacks %s: install the whole runtime with `rowcast flash`" % name
    elif isinstance(error, MemoryError):
        cause = "out of memory in the self-test, which needs a frame of its own: free some RAM"
    if is_mapped and cause.startswith("out of memory"):
        cause += ". An update's mapped weights lie in RAM: compile with --weights file"
    return Error("the update was refused: " + cause)
