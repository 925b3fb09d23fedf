"""What convolutions and pools share: a window that slides over one source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rowcast import layout

from ..graph import STORED_OFFSET, Op, Shape, Span, Tensor, Window


@dataclass(frozen=True, eq=False)
class WindowOp(Op):
    window: Window

    @property
    def label(self) -> str:
        return f"{super().label} {self.window}"

    def row_spans(self, sources: Sequence[Tensor], result: Tensor) -> tuple[Span, ...]:
        return (self.window.rows,)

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
        padded = np.pad(values.astype(np.int64), padding, constant_values=fill)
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
