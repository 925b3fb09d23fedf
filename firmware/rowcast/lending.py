"""A step of loading, for a caller that lends its own buffers: an arena, or a mapped bundle."""

from __future__ import annotations

import sys
from array import array
from typing import Any

from .network import Error, Network

if sys.implementation.name == "micropython":

    def _address(buffer: Any) -> Any:
        try:
            return __import__("uctypes").addressof(buffer)
        except ImportError:
            return id(buffer)
else:
    from .desktop import address as _address


def borrow(network: Any, manifest: Any, source: Any, arena: Any, /) -> None:
    lent = [source] * (manifest["mapped"] or "held" in manifest)
    if arena is not None:
        manifest["buffers"] = pieces = arena if isinstance(arena, (list, tuple)) else [arena]
        if len(pieces) < len(manifest["pieces"]):
            raise Error("the arena must be a list of bytearrays of %s bytes" % manifest["pieces"])
        for piece, size in zip(pieces, manifest["pieces"]):
            _check_arena(piece, size)
        network.arena = memoryview(pieces[0])[: manifest["arena"]]
        # An arena is known by its address, since each network may get its own view of it.
        network.guard = Network.guards.setdefault(_address(pieces[0]), network.guard)
        lent += pieces
    for buffer in lent:
        if isinstance(buffer, (bytearray, array)):
            network.lent += ((buffer, len(buffer)),)


def _check_arena(arena: Any, size: int) -> None:
    try:
        last = memoryview(arena)[size - 1 : size]
        last[0] = last[0]
        if len(bytes(last)) == 1:
            return
    except (TypeError, IndexError):
        pass
    raise Error("the arena must be a bytearray of at least %d bytes" % size)
