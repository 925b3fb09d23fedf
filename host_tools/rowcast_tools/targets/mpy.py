"""Makes .mpy files with mpy-cross, and reads them back."""

from __future__ import annotations

import io
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mpy_cross

from ..errors import RowcastError

# In the order that `sys.implementation._mpy >> 10 & 15` numbers them.
ARCHITECTURES = (
    "", "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp",
    "xtensa", "xtensawin", "rv32imc",
)  # fmt: skip
# How machine code in a version 6.3 file reaches the firmware: from its function object to its
# module (a word index), to that module's constants, whose first is the table of helpers.
MODULE_OF_FUNCTION, CONSTANTS_OF_MODULE = 1, 3
BODY_OF_FUNCTION = 3  # the word of a function object that points to its machine code
FROM_OBJECT, TO_OBJECT, FLOOR_DIVIDE, HELPERS = 3, 4, 46, 50
INT_TYPE, POINTER_TYPE = 2, 5

_BYTECODE, _VIPER = 0, 2
_FUNCTION_TABLE, _ELLIPSIS, _STRING, _BYTES, _TUPLE = 0, 4, 5, 6, 10


def accepting(architecture: str) -> tuple[int, int]:
    """The lowest and highest architecture number of the firmwares that can load its code."""
    is_thumb = architecture.startswith(("armv7", "armv6m"))
    last = "armv7emdp" if is_thumb else architecture
    return ARCHITECTURES.index(architecture), ARCHITECTURES.index(last)


def cross_compile(source: str, name: str, architecture: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.py")
        path.write_text(source, encoding="utf-8")
        # -O3 leaves out line numbers, which would point into generated source.
        arguments = ("-O3", f"-march={architecture}", "-s", name, str(path))
        process = mpy_cross.run(*arguments, stderr=subprocess.PIPE, encoding="utf-8")
        complaint = process.communicate()[1]
        if process.returncode:
            raise RowcastError(
                f"mpy-cross cannot build {name} for {architecture}: {complaint.strip()}\n"
                "Reinstall rowcast, so that it gets mpy-cross 1.29."
            )
        return path.with_suffix(".mpy").read_bytes()


@dataclass(frozen=True)
class Code:
    is_viper: bool
    body: bytes
    children: tuple[Code, ...]
    extent: range  # where its length field and body lie in the file

    def walk(self) -> Iterator[Code]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Module:
    names: tuple[bytes, ...]  # empty where every firmware has the name built in
    constants: tuple[object, ...]
    code: Code

    @property
    def viper(self) -> Code:
        (function,) = (code for code in self.code.walk() if code.is_viper)
        return function


def parse(data: bytes) -> Module:
    reader = _Reader(data)
    reader.seek(4)
    name_count, constant_count = reader.number(), reader.number()
    names = tuple(reader.name_entry() for _ in range(name_count))
    constants = tuple(reader.constant() for _ in range(constant_count))
    return Module(names, constants, reader.code())


def replace_viper_body(data: bytes, body: bytes) -> bytes:
    """The same module, with other machine code in its only viper function."""
    extent = parse(data).viper.extent
    number = len(body) << 3 | _VIPER
    groups = [number >> shift & 127 for shift in range(0, number.bit_length(), 7)]
    length = bytes([*(group | 128 for group in groups[:0:-1]), groups[0]])
    return data[: extent.start] + length + body + data[extent.stop :]


class _Reader(io.BytesIO):
    def number(self) -> int:
        value = 0
        while True:
            (byte,) = self.read(1)
            value = value << 7 | byte & 127
            if byte < 128:
                return value

    def name_entry(self) -> bytes:
        length = self.number()
        return b"" if length & 1 else self.read((length >> 1) + 1)[:-1]

    def constant(self) -> object:
        (kind,) = self.read(1)
        if _FUNCTION_TABLE <= kind <= _ELLIPSIS:
            return None
        length = self.number()
        if kind == _TUPLE:
            return tuple(self.constant() for _ in range(length))
        return self.read(length + (kind in (_STRING, _BYTES)))

    def code(self) -> Code:
        start = self.tell()
        header = self.number()
        body = self.read(header >> 3)
        extent = range(start, self.tell())
        if header & 3 != _BYTECODE:
            self.number()  # scope flags
        children = tuple(self.code() for _ in range(self.number())) if header & 4 else ()
        return Code(header & 3 == _VIPER, body, children, extent)
