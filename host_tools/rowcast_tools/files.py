"""Writes a file whole or not at all, and never over a file that the user would miss."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from rowcast import layout

from .errors import RowcastError

HEAD_BYTES = 512
_MODEL_ARRAY = re.compile(rb"(?i)x54\W+0?x46\W+0?x4c\W+0?x33|84, ?70, ?76, ?51|\\x00TFL3")


class Kind(NamedTuple):
    """A kind of output. `recognises` takes a file's path and its first `HEAD_BYTES`."""

    name: str
    recognises: Callable[[Path, bytes], bool]

    def may_replace(self, path: str | Path, head: bytes) -> bool:
        """An empty file, such as `mktemp` makes, has nothing to lose."""
        return not head or self.recognises(Path(path), head)


def _starting(pattern: bytes) -> Callable[[Path, bytes], bool]:
    return lambda _, head: bool(re.match(pattern, head, re.DOTALL))


def _is_program(path: Path, head: bytes) -> bool:
    # A list of labels is valid Python too, so the text alone cannot tell.
    is_text = b"\0" not in head or head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if _MODEL_ARRAY.search(head):
        return False  # It may be the only copy of a model.
    return is_text and (path.suffix.lower() == ".py" or head.startswith(b"# rowcast "))


# The format's number follows the magic bytes. Its high byte is zero, which text never is.
BUNDLE = Kind("a bundle", _starting(layout.MAGIC + rb".\0"))
PICTURE = Kind("a PNG picture", _starting(rb"\x89PNG\r\n"))
ARRAYS = Kind("an .npz file", _starting(rb"PK\x03\x04.{26}[^\0]*\.npy"))
PAGE = Kind("a web page", _starting(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype )?html"))
# An ONNX file starts with its version, and then the name of the program that wrote it.
TRAINED_MODEL = Kind("a model from `rowcast train`", _starting(rb"\x08.\x12\x07rowcast"))
PROGRAM = Kind("a Python program", _is_program)


def guard(kind: Kind, *outputs: str | Path, inputs: Iterable[object] = ()) -> None:
    """Refuses an output that is one of the inputs, a file of another kind, or unwritable.

    Call it before any slow work. Inputs that are not the paths of files are passed over.
    """
    sources = {_identity(each): each for each in inputs if isinstance(each, (str, Path))}
    for path in map(Path, outputs):
        try:
            if not (identity := _identity(path)):
                os.stat(f"{path.parent}{os.sep}")
            elif identity in sources:
                raise RowcastError(
                    f"Writing {path} would overwrite the input {sources[identity]}. "
                    "Write to another place."
                )
            elif not (path.is_file() and kind.may_replace(path, _head(path))):
                raise RowcastError(
                    f"{path} is not {kind.name}, and would be overwritten. "
                    "Write to another place, or remove it first."
                )
        except OSError as error:
            raise _unwritable(path, error.strerror) from None
        if not os.access(path.parent, os.W_OK):
            raise _unwritable(path, "Permission denied")


def write_whole(path: str | Path, data: bytes, kind: Kind) -> None:
    guard(kind, path)
    partial = Path(f"{Path(path)}.{os.getpid()}.partial")
    try:
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def read_start(path: str | Path, limit: int, remedy: str) -> bytes:
    """Reads at most one byte more than the limit, so that a huge file is refused quickly."""
    try:
        with Path(path).open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise RowcastError(f"Cannot read {path}: {error.strerror}. {remedy}") from None


def text_of(data: bytes) -> str:
    """Decodes UTF-8, or the UTF-16 that PowerShell and Excel write. Any line ending becomes one."""
    return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data), "replace"))


def _identity(path: str | Path) -> tuple[int, int] | None:
    """Identifies a file, whichever link or spelling of its path leads to it."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _unwritable(path: str | Path, cause: str | None) -> RowcastError:
    return RowcastError(f"Cannot write {path}: {cause}. Choose a file in a writable folder.")
