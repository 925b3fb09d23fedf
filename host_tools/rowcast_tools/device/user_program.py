"""Reads the user's main.py, and has the board say whether it would start."""

from __future__ import annotations

import codecs
import io
import re
import tokenize
from contextlib import suppress
from pathlib import Path

from ..errors import RowcastError
from ..files import read_start
from .connection import Connection
from .scripts import BoardError

_MAX_BYTES = 1 << 20
# The board compiles all that it is sent before it runs this first line, which ends the run.
_STOP = "raise StopIteration\n"


def read_program(path: str | Path) -> str:
    """Returns its text as MicroPython wants it: with no byte-order mark, and Unix line ends."""
    data = read_start(path, _MAX_BYTES, "Write a program with `rowcast new`.")
    if len(data) > _MAX_BYTES:
        raise RowcastError(f"{path} is over {_MAX_BYTES >> 20} MB. Give --main a Python program.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = re.sub(r"\r\n?", "\n", data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace"))
    # The lowest codes would also act as commands to the board's REPL.
    if re.search(r"[\0-\6]", text) or _is_garbled(text):
        raise RowcastError(f"{path} is not UTF-8 text. Save the program as UTF-8.")
    return text


def _is_garbled(text: str) -> bool:
    """A letter of another encoding does no harm in a comment."""
    garbled = text.count("\ufffd")
    with suppress(SyntaxError, tokenize.TokenError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                garbled -= token.string.count("\ufffd")
    return garbled > 0


def check_program(connection: Connection, text: str, path: str | Path) -> None:
    """The board's own compiler is the judge, because each firmware knows a different syntax."""
    try:
        connection.execute(_STOP + text)
    except BoardError as error:
        cause = error.traceback.strip().rpartition("\n")[2]
        if not cause.startswith("StopIteration"):
            line = re.search(r", line (\d+)", error.traceback)
            place = f"Line {int(line[1]) - 1} of {path}" if line else path
            raise RowcastError(
                f"{place} does not compile on the board ({cause}), so nothing was changed. "
                "Correct the program, and try again."
            ) from None
    connection.reset()
