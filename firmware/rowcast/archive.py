"""Imports a module from the archive, which holds most of the runtime in one file.

On littlefs even a small file takes 4 KB. So for the moment of an import, the package's path leads
to a filesystem whose only file is the archive, opened at that module.
"""

from __future__ import annotations

import sys
from binascii import crc32
from typing import Any

from .network import forget

FILE = "modules.bin"
_FOLDER = "/.rowcast-"
_wanted: Any = [None] * 4  # the package's real path, and a module's name, stub and file


def run(name: str, error: Any = ImportError, /) -> Any:
    """`name` has the package's in front. It raises `error` if the archive lacks that module."""
    package: Any = sys.modules["rowcast"]
    path = package.__path__
    try:
        _wanted[:] = path, name, sys.modules.pop(name, None), _find(path, name, error)
        error = None
        forget()
        package.__path__ = _FOLDER
        __import__("vfs").mount(sys.modules[__name__], _FOLDER)
        return __import__(name, None, None, ("run",))
    finally:
        _restore()
        if not name.startswith("rowcast.viper_"):  # More kernels follow, and then load() does this.
            forget("archive")


def _find(path: str, name: str, error: Any) -> Any:
    try:
        file = __import__("io").open("%s/%s" % (path, FILE), "rb")
    except OSError:
        raise error
    at = file.read(int.from_bytes(file.read(4), "little")).find(
        crc32(name.encode()).to_bytes(4, "little")
    )
    if at < 0:
        file.close()
        raise error
    file.seek(at, 1)
    start = int.from_bytes(file.read(4), "little")
    size = int.from_bytes(file.read(4), "little") - start
    file.seek(start)
    try:
        memoryview(file)
    except TypeError:
        return file
    return __import__("io").BytesIO(file.read(size))  # MicroPython would map a ROMFS file whole.


def _restore() -> None:
    package: Any = sys.modules["rowcast"]
    if package.__path__ == _FOLDER:
        package.__path__ = _wanted[0]
        __import__("vfs").umount(_FOLDER)


# MicroPython calls the rest, since this module is that filesystem.
mount = umount = lambda *options: None


def stat(path: str, /) -> tuple[int, ...]:
    if not path.endswith(".mpy"):
        raise OSError(2)
    if _wanted[2]:  # MicroPython then loads the module into the stub, which the program holds.
        sys.modules[_wanted[1]] = _wanted[2]
        del _wanted[2].run
    return (0,) * 10


def open(path: str, mode: str, /) -> Any:
    _restore()  # The module's own imports need the real path, and the file's heap.
    return _wanted.pop()
