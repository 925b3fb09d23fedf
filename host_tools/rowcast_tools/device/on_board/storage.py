"""The board's half of device.storage and device.runtime_update."""

import os
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .receiver import Receiver


def exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError:
        return False
    return True


def is_folder(path: str) -> bool:
    return exists(path) and bool(os.stat(path)[0] & 0x4000)


def blocks_of(path: str) -> "Iterator[memoryview]":
    block = memoryview(bytearray(1024))
    with open(path, "rb") as file:
        while count := file.readinto(block):
            yield block[:count]


def head(path: str, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError:
        return b""


def measure(path: str) -> "tuple[int, int]":
    """A file's size and checksum."""
    size = checksum = 0
    for block in blocks_of(path):
        size, checksum = size + len(block), crc32(block, checksum)
    return size, checksum


def holds(path: str, size: int, checksum: int) -> bool:
    if not exists(path) or is_folder(path) or os.stat(path)[6] != size:
        return False
    return measure(path) == (size, checksum)


def size_of(path: str) -> int:
    return os.stat(path)[6] if exists(path) else 0


def part_of(path: str, start: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(size)


def names_in(folder: str) -> "list[str]":
    return os.listdir(folder) if is_folder(folder) else []


def measure_some(folder: str, names: "list[str]") -> "list[tuple[int, int] | None]":
    """A subfolder gives None."""
    paths = (folder + "/" + name for name in names)
    return [None if is_folder(path) else measure(path) for path in paths]


def make_parent(path: str) -> None:
    parent = path.rpartition("/")[0]
    if parent and not exists(parent):
        make_parent(parent)
        os.mkdir(parent)


def remove(path: str) -> None:
    if not is_folder(path):
        os.remove(path)
        return
    for name in os.listdir(path):
        remove(path + "/" + name)
    os.rmdir(path)


def copy(source: str, target: str) -> None:
    make_parent(target)
    with open(target, "wb") as file:
        for block in blocks_of(source):
            file.write(block)


def can_inflate() -> bool:
    try:
        return bool(__import__("deflate"))
    except ImportError:
        return False


def receive(path: str, sizes: "list[int]", chunk_bytes: int, window_bits: int) -> None:
    """A chunk whose size is given as negative has been compressed."""
    make_parent(path)
    receiver = Receiver(sum(map(abs, sizes)), chunk_bytes)
    with open(path, "wb") as file:
        for size in sizes:
            chunk = receiver.chunk(abs(size))
            if size > 0:
                file.write(chunk)
                continue
            deflate = __import__("deflate")
            stream = deflate.DeflateIO(__import__("io").BytesIO(chunk), deflate.RAW, window_bits)
            while chunk := stream.read(1024):
                file.write(chunk)


def space_at(path: str) -> "tuple[int, ...]":
    """What statvfs() says of the filesystem that holds the path, or would hold it."""
    while path and not exists(path):
        path = path.rpartition("/")[0]
    return tuple(__import__("os").statvfs(path or "/"))  # mypy knows none on Windows.


def rename_all(pairs: "list[tuple[str, str]]") -> None:
    for source, target in pairs:
        os.rename(source, target)


def put_in_place(staged: str, path: str) -> None:
    if exists(staged):
        os.rename(staged, path)


def discard(path: str) -> None:
    if exists(path):
        os.remove(path)


def sync() -> None:
    if hasattr(os, "sync"):
        os.sync()


def imported_runtime() -> "tuple[str | None, str | None]":
    """The file that `import rowcast` finds, and its stamp."""
    path = None
    try:
        path = getattr(__import__("rowcast"), "__file__", None)
        return path, __import__("rowcast.stamp", None, None, ("DIGEST",)).DIGEST
    except Exception:  # a damaged or foreign module can raise anything
        return path, None
