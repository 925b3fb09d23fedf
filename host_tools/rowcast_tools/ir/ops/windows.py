"""What convolutions and pools share: a window that slides over one source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from rowcast import layout

from ..op import Op
from ..spans import Window
from ..tensors import STORED_OFFSET, Shape, Tensor, Tensors


@dataclass(frozen=True, eq=False)
class WindowOp(Op):
    """Its window slides over the first source. Of any other source it reads single pixels."""

    window: Window
    # It reduces a whole map by taking one source row per unit, so that the source needs no page.
    accumulates: bool = field(default=False, kw_only=True)
    # Its accumulating kernel is slower than its usual one, so that is only used when RAM is short.
    accumulates_slowly = False
    # A window that covers the whole map may be an exporter's way to write "all of it, at any size".
    may_be_global = False

    @property
    def label(self) -> str:
        return f"{super().label} {self.window}"

    def windows(self, sources: Tensors, result: Tensor) -> tuple[Window, ...] | None:
        return None if self.accumulates else (self.window, *[Window()] * (len(sources) - 1))

    def units(self, sources: Tensors, result: Tensor) -> int:
        return sources[0].shape.height if self.accumulates else result.shape.height

    def can_accumulate(self, source: Shape, result: Shape) -> bool:
        return False

    def transposed(self) -> WindowOp:
        """The same op for a map whose rows and columns are swapped."""
        return replace(self, window=Window(self.window.columns, self.window.rows))

    def padding(self, source: Shape, result: Shape) -> list[tuple[int, int]]:
        """How far the windows reach past the top and bottom, then the left and right."""
        spans = (self.window.rows, self.window.columns)
        return [
            (span.padding, max(0, span.positions(outputs - 1)[-1] + 1 - inputs))
            for span, inputs, outputs in zip(spans, source[:2], result[:2], strict=True)
        ]

    def taps(
        self, values: NDArray[np.integer], result: Shape, fill: int
    ) -> Iterator[NDArray[np.int64]]:
        """For each tap in row order, the source value under it at every result position."""
        padding = [*self.padding(Shape(*values.shape), result), (0, 0)]
        padded = values.astype(np.int64)
        if any(map(any, padding)):  # np.pad is slow even when it adds nothing.
            padded = np.pad(padded, padding, constant_values=fill)
        rows, columns = self.window.rows, self.window.columns
        for top in range(0, rows.extent, rows.dilation):
            for left in range(0, columns.extent, columns.dilation):
                under = padded[top :: rows.stride, left :: columns.stride]
                yield under[: result.height, : result.width]

    def window_parameters(self, source: Shape, result: Shape, fill: int) -> dict[int, int]:
        columns = self.window.columns
        return {
            layout.IN_WIDTH: source.width,
            layout.IN_CHANNELS: source.channels,
            layout.IN_FILL: fill + STORED_OFFSET,
            layout.WINDOW_ROWS: self.window.rows.taps,
            layout.WINDOW_COLUMNS: columns.taps,
            layout.WINDOW_STRIDE: columns.stride,
            layout.WINDOW_DILATION: columns.dilation,
            layout.WINDOW_PADDING: columns.padding,
            layout.WINDOW_PADDED: int(np.any(self.padding(source, result))),
        }
