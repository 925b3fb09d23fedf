"""Which rows and columns of a source a window reads."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Padding(NamedTuple):
    """How the model's file pads an axis. This rule lets the window slide over other sizes.

    `before` and `after` are amounts that the file states. The `mode` says what is added:

    - fixed: nothing, as for VALID
    - same, same lower: enough for ceil(length / stride) outputs, any odd one at the end or start
    - ceil: enough for a last window that starts inside the source
    - whole: the window is the whole axis, however long
    - tied: the window has no meaning at another length
    """

    mode: Literal["fixed", "same", "same lower", "ceil", "whole", "tied"] = "fixed"
    before: int = 0
    after: int = 0

    def amounts(self, span: Span, length: int) -> tuple[int, int]:
        """All the padding before and after a source of that length."""
        mode, before, after = self
        padded = before + length + after
        if mode in ("same", "same lower"):
            total = max(0, (padded - 1) // span.stride * span.stride + span.extent - padded)
            first = (total + (mode == "same lower")) // 2
            return before + first, after + total - first
        if mode == "ceil" and span.outputs(padded) * span.stride < before + length:
            return before, after + (span.extent - padded) % span.stride
        return before, after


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
    rule: Padding = field(default=Padding(), compare=False)

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def outputs(self, padded_length: int) -> int:
        return (padded_length - self.extent) // self.stride + 1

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
