"""Finds the compiled viper on a board. In CPython, rowcast.shim takes this module's place."""

from __future__ import annotations

import io
from typing import Any

from .bundle import Bundle, Error


def _function(name: str) -> Any:
    """Each has a module of its own, so only those that a bundle uses cost heap."""
    try:
        return __import__("rowcast.viper_" + name, None, None, ("run",)).run
    except (ImportError, ValueError) as error:
        raise Error("the runtime does not suit this board or bundle (%s): flash it again" % error)


class Engine:
    def __init__(self, bundle: Bundle, manifest: Any) -> None:
        self.start = _function("start")
        self.advance = _function("advance")
        self.kernels = [_function(name) for name in manifest["kernels"]]
        self._sink: Any = io.BytesIO(4)  # type: ignore[arg-type]

    def has_size(self, buffer: Any, size: int) -> bool:
        # len() counts items, and memoryview() allocates. A write from an offset counts bytes.
        self._sink.seek(0)
        written: int = self._sink.write(buffer, size - 1, 2)
        return written == 1
