"""Hands an output to `network.on_row(index, y, row)` as each row is made, so it needs no page."""

from __future__ import annotations

from typing import Any

from . import hooks
from .network import Error


class Hook(hooks.Hook):
    """Without a callback it gathers the rows in a buffer of its own, which raw() then reads.

    An output that is not channels-last has `places`: the steps from row to row and from column
    to column, and each channel's offset.
    """

    def __init__(
        self, network: Any, manifest: Any, node: int, ring: Any, height: int, places: Any = None
    ) -> None:
        super().__init__(network, manifest, node, 0, 0)
        self.rows = [network._view(start, size) for start, size in ring]
        self.height = height
        self.places = places
        self.steady_row = manifest.get("steady_row")
        self.index = [output[0] for output in network._outputs].index(-1 - node)
        self.shape = network._outputs[self.index][5]
        self.page: Any = None
        self._other_view = network._view
        network._view = self._view
        network.on_row = None

    def begin(self) -> None:
        self.y = self.slot = 0
        if self.steady_row is not None and self.shape[1] != self.height:
            # A Feeder has left the output as one hop of a signal.
            self.shape[1] = self.height
            self.page = None
        self.callback = self.network.on_row
        if self.callback:
            self.page = None
        elif not self.page:
            self.page = bytearray(self.height * len(self.rows[0]))

    def unit(self) -> None:
        row = self.rows[self.slot]
        self.slot = (self.slot + 1) % len(self.rows)
        if self.callback:
            self.callback(self.index, self.y, row)
        elif self.places:
            row_step, column_step, offsets = self.places
            for at in range(len(row)):
                pixel = self.y * row_step + at // len(offsets) * column_step
                self.page[pixel + offsets[at % len(offsets)]] = row[at]
        else:
            self.page[self.y * len(row) : (self.y + 1) * len(row)] = row
        self.y = (self.y + 1) & 0x3FFFFFFF  # a larger number would be allocated

    def _view(self, start: int, size: int) -> Any:
        if start != -1 - self.node:
            return self._other_view(start, size)
        if not self.page:
            raise Error("output %d went to on_row: read it there" % self.index)
        return memoryview(self.page)
