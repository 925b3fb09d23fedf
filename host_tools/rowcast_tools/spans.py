"""Which rows and columns of a source a window reads."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """Which input positions an output position reads, along one axis.

    Output `i` reads `taps` positions, `dilation` apart, starting at
    `(i * stride - padding) // divisor`. Positions outside the input are padding.
    """

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0
    divisor: int = 1

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def positions(self, index: int) -> range:
        first = (index * self.stride - self.padding) // self.divisor
        return range(first, first + self.extent, self.dilation)


@dataclass(frozen=True)
class Window:
    rows: Span = Span()
    columns: Span = Span()

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    def __str__(self) -> str:
        return f"{self.rows.taps}x{self.columns.taps}/{self.rows.stride}"
