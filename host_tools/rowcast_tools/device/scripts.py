"""The text that the host sends to MicroPython, and the meaning of what comes back."""

from __future__ import annotations

import ast
import re
from base64 import b64encode
from functools import cache
from importlib.resources import files

from ..errors import RowcastError

# What on_board.receiver prints when it wants the next chunk.
CHUNK_REQUEST = b"\x06"
_CONTROL = re.compile(b"[\x01-\x04]")  # the bytes that a raw REPL acts on
_MOST_MARKED_BYTES = 1 << 14

_FULL = "The board's filesystem is full. Remove files with `mpremote rm`, and try again."
_REMEDIES = {
    r"MemoryError": (
        "The board ran out of memory in its heap. Compile with a lower --ram and --weights file."
    ),
    r"ValueError: (incompatible \.mpy|native code in \.mpy)": (
        "This firmware cannot load the machine code. Run `rowcast flash`, "
        "or compile with --kernels viper."
    ),
    r"OSError: (28|.*ENOSPC)": _FULL,
    r"OSError: (19|30|.*ENODEV|.*EROFS)": (
        "The board has no writable filesystem. Create or mount one, and try again."
    ),
}


class BoardError(RowcastError):
    """The board still answers, and what it was asked to do raised an exception."""

    traceback = ""


@cache
def script(*names: str) -> str:
    """Joins those files of on_board/, less comments, docstrings and typing imports."""
    folder = files("rowcast_tools.device.on_board")
    tree = ast.parse("\n".join((folder / f"{name}.py").read_text("utf-8") for name in names))
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
            node.body = [each for each in node.body if not _is_for_readers(each)]
    return ast.unparse(tree) + "\n"


def _is_for_readers(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return ast.unparse(node.test) == "TYPE_CHECKING"
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def call(function: str, *arguments: object) -> str:
    """Writes a call as source. Whatever a file's name holds, it arrives as a string."""
    return f"{function}({', '.join(map(ascii, arguments))})"


def encoded(chunk: bytes) -> bytes:
    """A chunk as a Receiver reads it. Each number in it is two bytes of seven bits.

    Control bytes get their top bit set, and their places follow the chunk. It opens with one more
    than their count. If base64 is no longer, it opens with 0 and is that instead.
    """

    def number(value: int) -> bytes:
        return bytes([value >> 7 | 128, value & 127 | 128])

    places, text = [each.start() for each in _CONTROL.finditer(chunk)], b64encode(chunk)
    if len(chunk) > _MOST_MARKED_BYTES or len(text) <= len(chunk) + 2 * len(places):
        return number(0) + text
    marked = _CONTROL.sub(lambda found: bytes([found[0][0] | 128]), chunk)
    return number(len(places) + 1) + marked + b"".join(map(number, places))


def failure(traceback: str) -> BoardError:
    """What to tell the user about an exception that MicroPython printed."""
    error = BoardError(_explanation(traceback.strip().rpartition("\n")[2]))
    error.traceback = traceback
    return error


def _explanation(cause: str) -> str:
    if cause.startswith("Error: "):  # rowcast.Error, which names its own remedy
        return f"On the board: {cause.removeprefix('Error: ')}."
    for pattern, message in _REMEDIES.items():
        if re.match(pattern, cause):
            return message
    return f"MicroPython failed with {cause}. Reset the board, run `rowcast flash`, and try again."
