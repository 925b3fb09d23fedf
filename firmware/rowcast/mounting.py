"""Imports a module from a stream, by way of a filesystem that holds only that one file."""

from __future__ import annotations

import gc
import io
import sys
from typing import Any

_FOLDER = "/.rowcast"
_IS_FILE = 0x8000
_GET_BUFFER_SIZE = 11


def import_from(name: str, readinto: Any, /) -> Any:
    """`readinto(buffer)` gives the next bytes of the .mpy file."""
    vfs = __import__("vfs")
    vfs.mount(_Folder(name, _File(readinto)), _FOLDER)
    sys.path.insert(0, _FOLDER)
    try:
        gc.collect()
        return __import__(name)
    finally:
        sys.path.remove(_FOLDER)
        vfs.umount(_FOLDER)


class _File(io.IOBase):
    def __init__(self, readinto: Any) -> None:
        self.readinto = readinto

    def ioctl(self, request: int, argument: int) -> int:
        return 255 if request == _GET_BUFFER_SIZE else 0


class _Folder:
    def __init__(self, name: str, file: _File) -> None:
        self._path, self._file = "/%s.mpy" % name, file

    def mount(self, *options: Any) -> None:
        pass

    umount = mount

    def stat(self, path: str) -> tuple[int, ...]:
        if path != self._path:
            raise OSError(2)
        return (_IS_FILE,) + (0,) * 9

    def open(self, path: str, mode: str) -> _File:
        return self._file
