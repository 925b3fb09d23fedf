"""Hands an output to `network.on_row(index, y, row)` as each row is made, so it needs no page."""

from __future__ import annotations

from typing import Any

from . import hooks, layout
from .network import Error


class Hook(hooks.Hook):
    """Without a callback it gathers the rows in a buffer of its own, which raw() then reads.

    An output that is not channels-last has `places`: the steps from row to row and from column
    to column, and each channel's offset.
    """

    def __init__(
        self,
        network: Any,
        manifest: Any,
        view: Any,
        node: int,
        ring: Any,
        height: int,
        places: Any = None,
        /,
    ) -> None:
        self.outputs = hooks.outputs_of(network, node)
        self.steady_row = manifest.get("steady_row")
        self.row_bytes = ring[0][1]
        self._network = network
        self._rows = [view(start, size) for start, size in ring]
        self._height = height
        self._places = places
        self._shape = network.outputs[self.outputs[0]][layout.OUTPUT_SHAPE]
        self._page: Any = None
        network.on_row = None

    def prepare(self, kept: bool) -> None:
        self._y = self._slot = 0
        if self.steady_row is not None and self._shape[1] != self._height:
            # A Feeder has left the output as one hop of a signal.
            self._shape[1] = self._height
            self._page = None
        self._callback = self._network.on_row
        if self._callback:
            self._page = None
        elif not self._page:
            self._page = bytearray(self._height * self.row_bytes)

    def follow_signal(self, latest: Any, y: int, /) -> None:
        """For this frame, the row `latest` stands for the output, and rows count from `y`."""
        self._page = latest
        self._shape[1] = 1
        self._y = y

    def unit(self) -> None:
        row = self._rows[self._slot]
        self._slot = (self._slot + 1) % len(self._rows)
        if self._callback:
            self._callback(self.outputs[0], self._y, row)
        elif self._places:
            row_step, column_step, offsets = self._places
            for at in range(len(row)):
                pixel = self._y * row_step + at // len(offsets) * column_step
                self._page[pixel + offsets[at % len(offsets)]] = row[at]
        else:
            self._page[self._y * len(row) : (self._y + 1) * len(row)] = row
        self._y = (self._y + 1) & 0x3FFFFFFF  # A larger number would be allocated.

    def stored(self, index: int) -> Any:
        if not self._page:
            raise Error("output %d went to on_row: read it there" % self.outputs[0])
        return memoryview(self._page)
