"""The board's half of deploy.storage."""

import os
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .receiver import Receiver


def exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError:
        return False
    return True


def head(path: str, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError:
        return b""


def holds(path: str, size: int, checksum: int) -> bool:
    if not exists(path) or os.stat(path)[6] != size:
        return False
    found = 0
    block = memoryview(bytearray(1024))
    with open(path, "rb") as file:
        while count := file.readinto(block):
            found = crc32(block[:count], found)
    return found == checksum


def make_folder(path: str) -> None:
    if path and not exists(path):
        make_folder(path.rpartition("/")[0])
        os.mkdir(path)


def remove_matching(folder: str, prefix: str, suffix: str) -> None:
    for name in os.listdir(folder):
        if name.startswith(prefix) and name.endswith(suffix):
            os.remove(folder.rstrip("/") + "/" + name)


def receive(path: str, size: int, chunk_bytes: int) -> None:
    receiver = Receiver(size, chunk_bytes)
    with open(path, "wb") as file:
        while chunk := receiver.chunk():
            file.write(chunk)


def runtime_path() -> "str | None":
    """The file that `import rowcast` finds."""
    try:
        return getattr(__import__("rowcast"), "__file__", None)
    except (ImportError, ValueError):
        return None
