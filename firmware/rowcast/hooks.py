"""The base of optional modules that take part in a frame. `Layer` on the host has the rules."""

from __future__ import annotations

from typing import Any

from . import layout
from .network import Error


class Hook:
    def __init__(self, network: Any, manifest: Any, node: int, offset: int, size: int) -> None:
        self.network = network
        self.node = node
        self.state = network._view(offset, size)

    def prepare(self, kept: bool) -> None:
        """`kept` is false if the arena is new, or another network has used it."""
        if not kept:
            for index in range(len(self.state)):
                self.state[index] = 0
        self.begin()

    def begin(self) -> None:
        """Called before each frame."""

    def unit(self) -> None:
        """Called wherever the sequence table names this hook."""

    def bind(self, buffer: Any, slot: int = layout.REGION_SPARE, alignment: int = 1) -> None:
        """Gives the kernels a buffer's address for one frame. Call it from begin() alone.

        The hook must keep a reference to the buffer, and check its size.
        """
        network = self.network
        arena = network._arena
        target = layout.ADDRESS_BYTES * slot
        if network._bind:
            address = network._bind(slot, buffer)
            for index in range(layout.ADDRESS_BYTES):
                arena[target + index] = address >> 8 * index & 255
        else:
            # Only viper can take an address, and start() stores its frame's.
            network._start(arena, network._tables, network._weights, buffer)
            for index in range(layout.ADDRESS_BYTES):
                arena[target + index] = arena[layout.ADDRESS_BYTES * layout.REGION_FRAME + index]
        if arena[target] % alignment:
            raise Error("align each buffer to %d bytes" % alignment)
