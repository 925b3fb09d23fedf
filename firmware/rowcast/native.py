"""Imports a native bundle's code, by way of a filesystem that holds only that one file."""

from __future__ import annotations

import gc
import io
import sys
from typing import Any

from . import layout
from .bundle import Bundle
from .network import Error

_FOLDER = "/.rowcast"
_IS_FILE = 0x8000
_GET_BUFFER_SIZE = 11
_ID_ISAR3 = 0xE000ED6C


def function_of(bundle: Bundle, native: Any, /) -> Any:
    """The module is named by its hash and stays imported: an ESP32 never frees code."""
    name = native["module"]
    if name not in sys.modules:
        _check_processor(native)
        vfs = __import__("vfs")
        vfs.mount(_Folder(name, _CodeFile(bundle, native["bytes"])), _FOLDER)
        sys.path.insert(0, _FOLDER)
        try:
            gc.collect()
            __import__(name)
        except ValueError:
            raise Error("this firmware cannot load native code: flash a build that can")
        finally:
            sys.path.remove(_FOLDER)
            vfs.umount(_FOLDER)
    return sys.modules[name].run


def chip_of(machine: str) -> str:
    """Gives esp32, esp32s2 or esp32s3, for a board such as "TinyS3 with ESP32-S3-FN8"."""
    chip = machine.split(" with ")[-1].replace("-", "").lower()[:7]
    return chip if chip[5:] in ("s2", "s3") else chip[:5]


def _check_processor(native: Any) -> None:
    found = getattr(sys.implementation, "_mpy", 0) >> 10 & 15
    lowest, highest = native["runs_on"]
    suits = lowest <= found <= highest
    if suits and native["dsp"]:
        # A Cortex-M3's firmware claims the DSP architecture too. Only the core knows.
        suits = __import__("machine").mem32[_ID_ISAR3] >> 4 & 15 >= 3
    if suits and "chips" in native:
        suits = chip_of(getattr(sys.implementation, "_machine", "")) in native["chips"]
    if not suits:
        raise Error(
            "the bundle has code for another CPU (%s): compile it for this board, or with "
            "--kernels viper" % native["core"]
        )


class _Folder:
    def __init__(self, name: str, file: _CodeFile) -> None:
        self._path, self._file = "/%s.mpy" % name, file

    def mount(self, *options: Any) -> None:
        pass

    umount = mount

    def stat(self, path: str) -> tuple[int, ...]:
        if path != self._path:
            raise OSError(2)
        return (_IS_FILE,) + (0,) * 9

    def open(self, path: str, mode: str) -> _CodeFile:
        return self._file


class _CodeFile(io.IOBase):
    """It streams from the bundle, so the code is never in RAM twice."""

    def __init__(self, bundle: Bundle, size: int) -> None:
        self._bundle = bundle
        self._position = bundle.locate(layout.SECTION_CODE)[0]
        self._end = self._position + size

    def ioctl(self, request: int, argument: int) -> int:
        return 255 if request == _GET_BUFFER_SIZE else 0

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._end - self._position)
        if self._bundle.view is None:  # read() would leave garbage as large as the code
            self._bundle.file.seek(self._position)
            self._bundle.file.readinto(buffer)
        else:
            buffer[:count] = self._bundle.read(self._position, count)
        self._position += count
        return count
