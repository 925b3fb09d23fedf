"""Which MicroPython is running, and whether the runtime can load on it."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from ..errors import RowcastError
from ..targets.mpy import ARCHITECTURES

# Even the oldest firmware can run this program, which prints what the firmware is.
QUESTION = (
    "import sys\n"
    "i = sys.implementation\n"
    "print()\n"
    "print((i.name, tuple(i.version)[:3], getattr(i, '_mpy', 0), sys.path))\n"
)
_MPY_VERSION = (6, 3)
_INSTALL = (
    "Get MicroPython 1.23 or later from micropython.org/download, "
    "and install it with `rowcast flash --image FILE`."
)


@dataclass(frozen=True)
class Firmware:
    version: str
    architecture: str
    search_path: tuple[str, ...]

    @property
    def libraries(self) -> list[str]:
        """The writable lib folders, in the order that `import` searches them."""
        folders = [f for f in self.search_path if f.endswith("/lib") and not f.startswith("/rom")]
        if not folders:
            raise RowcastError(
                "The board has no lib folder on sys.path. Check that it has a filesystem, "
                "and add `sys.path.append('/lib')` to its boot.py."
            )
        return folders


def firmware_of(answer: str) -> Firmware:
    """Reads what QUESTION printed, and refuses firmware that cannot load the runtime."""
    name, numbers, mpy, search_path = ast.literal_eval(answer.strip().rpartition("\n")[2])
    version = ".".join(map(str, numbers))
    mpy_version, architecture = (mpy & 255, mpy >> 8 & 3), mpy >> 10 & 15
    if name != "micropython":
        raise RowcastError(
            f"The board runs {name} {version}, which cannot load viper code. {_INSTALL}"
        )
    if mpy_version < _MPY_VERSION and numbers < (1, 23):
        raise RowcastError(f"MicroPython {version} is too old. {_INSTALL}")
    if not architecture:
        raise RowcastError(
            f"This build of MicroPython {version} cannot load viper code. Use a build with a "
            "native emitter, or try the network with `rowcast run --on emulator`."
        )
    if mpy_version != _MPY_VERSION or architecture >= len(ARCHITECTURES):
        raise RowcastError(
            f"MicroPython {version} takes a kind of .mpy file that this rowcast cannot make. "
            "Upgrade rowcast, or install MicroPython 1.29."
        )
    return Firmware(version, ARCHITECTURES[architecture], tuple(search_path))
