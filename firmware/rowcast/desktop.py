"""Chooses how CPython runs a bundle. It is never loaded on a board."""

from __future__ import annotations

from typing import Any

from . import shim
from .bundle import Bundle


def engine_for(bundle: Bundle, manifest: Any) -> Any:
    return shim.Engine(bundle, manifest)
