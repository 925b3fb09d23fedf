"""Lets CPython run the few viper functions that board modules hold, which only index buffers.

On a board these names are part of the language, so the build drops every import of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

ptr8 = Any
ptr16 = Any
ptr32 = Any


def _as_viper_sees(argument: Any, kind: str) -> Any:
    """Viper reads any buffer as unsigned bytes, or wider values for a wider pointer."""
    if isinstance(argument, int) or (kind == "ptr32" and getattr(argument, "typecode", "") == "i"):
        return argument
    view = memoryview(argument)
    if kind in ("ptr16", "ptr32"):
        return view.cast("B").cast("H") if kind == "ptr16" else view.cast("B").cast("I")
    return view.cast("B") if view.c_contiguous else view.tobytes()


class micropython:
    @staticmethod
    def viper(function: Callable[..., Any]) -> Callable[..., Any]:
        kinds = list(function.__annotations__.values())
        return lambda *arguments: function(*map(_as_viper_sees, arguments, kinds))
