"""Writing a file whole or not at all."""

from __future__ import annotations

import os
from pathlib import Path

from .errors import RowcastError


def write_whole(path: str | Path, data: bytes) -> None:
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RowcastError(
            f"Cannot write {path}: {error.strerror}. Choose a file in a writable folder."
        ) from None
