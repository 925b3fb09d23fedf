"""Ops that only move values. Each becomes a list of moves for one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rowcast import layout
from rowcast.kernels import movement as fields

from ..layer import Layer, Target
from ..op import Op, PixelOp
from ..spans import Span
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Int64Array, Shape, Tensor, Tensors

_SHORT_PERIODS = range(1, 9)


class _Move(NamedTuple):
    """Copies `size` bytes from one source row, `runs` times. The kernel reads these fields."""

    slot: int
    source: int
    target: int
    size: int
    runs: int = 1
    source_step: int = 0
    target_step: int = 1


def _layer(
    moves: Sequence[_Move], rows: bytes, fill: int | None, result: Shape, target: Target
) -> Layer:
    parameters = {
        fields.MOVE_COUNT: len(moves),
        fields.MOVE_FILLS: int(fill is not None),
        fields.MOVE_FILL: (fill or 0) + STORED_OFFSET,
        fields.MOVE_BY_ROW: int(bool(rows)),
    }
    work = result.row_bytes + sum(10 + move.runs for move in moves)
    return Layer(
        "move",
        parameters,
        np.array(moves, "<i4").tobytes() + rows,
        cycles=int(result.height * work * target.cycles_per_mac),
    )


@dataclass(frozen=True)
class Join(PixelOp):
    """Places each source in the result with its first value at a corner. `fill` fills the rest.

    That serves concatenation along any axis, and padding.
    """

    corners: tuple[tuple[int, int, int], ...]
    fill: int | None = None

    @property
    def label(self) -> str:
        return "concatenate" if self.fill is None else "pad"

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return tuple(Span(padding=top) for top, _, _ in self.corners)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        joined = np.full(result.shape, self.fill or 0, np.int8)
        for corner, part in zip(self.corners, values, strict=True):
            box = (slice(at, at + size) for at, size in zip(corner, part.shape, strict=True))
            joined[*box] = part
        return joined

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        depth, moves = result.shape.channels, []
        for index, ((_, left, front), source) in enumerate(zip(self.corners, sources, strict=True)):
            _, width, channels = source.shape
            runs, size = (1, width * channels) if channels == depth else (width, channels)
            slot = index * layout.ADDRESS_BYTES
            moves.append(_Move(slot, 0, left * depth + front, size, runs, size, depth))
        return _layer(moves, b"", self.fill, result.shape, target)


class Places(NamedTuple):
    """Source rows, and offsets within them."""

    rows: Int64Array
    offsets: Int64Array


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """Value `j` of result row `i` comes from the place `starts[i] + pattern[j]` of the source.

    That serves transposing, slicing, repeating, mirroring and nearest-neighbour resizing.
    """

    starts: Places
    pattern: Places
    kind: str = "gather"

    @classmethod
    def of(cls, positions: Int64Array, source: Shape, kind: str) -> Gather | None:
        """`positions` says where each value comes from. None if the rows share no pattern."""
        rows, offsets = np.divmod(positions.reshape(len(positions), -1), source.row_bytes)
        starts = Places(rows.min(axis=1), offsets.min(axis=1))
        pattern = Places(rows[0] - starts.rows[0], offsets[0] - starts.offsets[0])
        gather = cls(starts, pattern, kind)
        return gather if np.array_equal(gather.positions(source), positions.ravel()) else None

    @property
    def label(self) -> str:
        return self.kind

    def positions(self, source: Shape) -> Int64Array:
        starts, pattern = (
            rows * source.row_bytes + offsets for rows, offsets in (self.starts, self.pattern)
        )
        return np.ravel(starts[:, None] + pattern)

    @cached_property
    def _span(self) -> Span:
        return covering_span(self.starts.rows[:, None] + np.unique(self.pattern.rows))

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (self._span,)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        return values[0].ravel()[self.positions(sources[0].shape)].reshape(result.shape)

    def resized(self, source: Shape, result: Shape, new_source: Shape) -> tuple[Op, Shape] | None:
        """Only an enlargement that repeats whole pixels means the same at another size."""

        def repeated(shape: Shape) -> Int64Array:
            rows = np.arange(shape.size).reshape(shape).repeat(result.height // source.height, 0)
            return rows.repeat(result.width // source.width, 1)

        if not np.array_equal(self.positions(source), repeated(source).ravel()):
            return None
        positions = repeated(new_source)
        op = Gather.of(positions, new_source, self.kind)
        return (op, Shape(*positions.shape)) if op else None

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        slots, offsets = slots_of(self._span, self.starts.rows), self.starts.offsets
        pattern = self.pattern.rows // self._span.dilation * layout.ADDRESS_BYTES
        moves = _moves(pattern, self.pattern.offsets + offsets.min(), result.shape.width)
        by_row = np.stack([slots, offsets - offsets.min()], axis=1).astype("<i4")
        return _layer(moves, by_row.tobytes() if by_row.any() else b"", None, result.shape, target)


def covering_span(rows: Int64Array) -> Span:
    """A short sliding span in which each result row `i` finds its source rows, `rows[i]`."""
    lowest, index = rows.min(axis=1), np.arange(len(rows))
    rise = max(0, int(lowest[-1] - lowest[0]))
    slopes = [Fraction(rise, max(1, len(rows) - 1)), Fraction(int(rows.max()) + 1, len(rows))]
    spans = [Span(int(np.ptp(rows)) + 1, stride=0, padding=-int(rows.min()))]
    for slope in (*slopes, *(each.limit_denominator(16) for each in slopes)):
        stride, divisor = slope.as_integer_ratio()
        padding = int((index * stride - (lowest + 1) * divisor).max()) + 1
        below = rows - ((index * stride - padding) // divisor)[:, None]
        dilation = max(1, int(np.gcd.reduce(below.ravel())))
        if max(stride, abs(padding)) < layout.PADDING_BIAS:
            spans.append(Span(int(below.max()) // dilation + 1, stride, dilation, padding, divisor))
    return min(spans, key=lambda span: (span.taps, span.divisor))


def slots_of(span: Span, rows: Int64Array) -> Int64Array:
    """For each result row `i`, the offset of source row `rows[i]` in the kernel's list of rows."""
    tops = (np.arange(len(rows)) * span.stride - span.padding) // span.divisor
    return (rows - tops) // span.dilation * layout.ADDRESS_BYTES


def _moves(slots: Int64Array, offsets: Int64Array, width: int) -> list[_Move]:
    """Finds the runs of neighbouring bytes, then the period at which they repeat best."""
    breaks = (np.diff(slots) != 0) | (np.diff(offsets) != 1)
    starts = np.flatnonzero(np.concatenate([[True], breaks]))
    sizes = np.diff(starts, append=len(slots))
    runs = np.stack([slots[starts], offsets[starts], starts, sizes], axis=1).tolist()
    per_pixel = len(runs) // width
    periods = {*_SHORT_PERIODS, per_pixel, per_pixel + 1, len(np.unique(slots))} - {0}
    return min(
        (
            [move for phase in range(period) for move in _progressions(runs[phase::period])]
            for period in sorted(periods)
        ),
        key=len,
    )


def _progressions(runs: list[list[int]]) -> list[_Move]:
    moves: list[_Move] = []
    for slot, source, target, size in runs:
        last = moves[-1] if moves else None
        if last and (last.slot, last.size) == (slot, size):
            source_gap, target_gap = source - last.source, target - last.target
            steps = (source_gap, target_gap) if last.runs == 1 else last[-2:]
            if (source_gap, target_gap) == (last.runs * steps[0], last.runs * steps[1]):
                moves[-1] = _Move(slot, last.source, last.target, size, last.runs + 1, *steps)
                continue
        moves.append(_Move(slot, source, target, size))
    return moves
