"""Chooses how CPython runs a bundle. It is never loaded on a board."""

from __future__ import annotations

import ctypes
from importlib import import_module
from typing import Any

from . import shim
from .bundle import Bundle


def address(buffer: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def engine_for(bundle: Bundle, manifest: Any) -> Any:
    if "native" not in manifest:
        return shim.Engine(bundle, manifest)
    emulator = import_module("rowcast_tools.emulator.engine")
    return emulator.EmulatedEngine(bundle, manifest, manifest["native"]["core"])
