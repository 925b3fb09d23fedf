"""What every convolution microkernel shares. `rowcast.kernels.convolution.convolve` drives them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcast import layout
from rowcast.kernels.memory import parameter
from rowcast.kernels.scaling import LINE_BYTES, Factor, Output, factor_of, requantize_by
from rowcast.kernels.wide_sums import is_wide, store_wide

from ....ir.ops.scaling_lines import line_records
from ....ir.scaling import Scaling
from ....ir.tensors import Int64Array
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation, Variable
from ..library import nearby

WORD_BYTES = 4
BLOCK_WORDS = layout.CONV_DEPTH + 1  # a parameter: the size of one block of weights


@dataclass(frozen=True)
class Blocks:
    """A layer cut into blocks of as many channels as a microkernel makes, and padded with zeros.

    The arrays are blocks x channels, and the weights have depth as a third axis.
    """

    weights: Int64Array
    bias: Int64Array
    scaling: Scaling
    used_channels: int
    lines: Int64Array | None = None  # replaces the scaling, if it is `by_line` or `by_lanes`
    groupings: dict[int, NDArray[np.bool_]] = field(
        default_factory=dict
    )  # a cache for `GroupedLanes`

    def part(self, blocks: slice, channels: int) -> Blocks:
        kept = np.s_[blocks, :channels]
        scaling = Scaling(*(each[kept] for each in self.scaling))
        lines = None if self.lines is None else self.lines[kept]
        return Blocks(self.weights[kept], self.bias[kept], scaling, self.bias[kept].size, lines)

    def packed(self, bias: Int64Array, weights: Iterable[bytes | NDArray[Any]]) -> list[bytes]:
        """Each block's scaling records, then its weights. A bias is kept modulo 2**32."""
        flat = Scaling(*(each.ravel() for each in self.scaling))
        records = flat.records(bias.ravel().astype(np.int32))
        records = records if self.lines is None else line_records(self.lines, bias)
        blocks = zip(records.reshape(len(bias), -1), weights, strict=True)
        return [bytes(scaling) + bytes(rest) for scaling, rest in blocks]


class Work(NamedTuple):
    """A patch, the block of weights to apply to it, and where the results go."""

    patch: Expression
    depth: Expression
    block: Variable
    cursor: Variable  # the first pixel's next channel
    end: Variable
    step: Expression  # bytes between output pixels
    output: Output


@dataclass(frozen=True, kw_only=True)
class Microkernel(ABC):
    """Multiplies a patch, which holds the inputs of a few output pixels, by blocks of weights."""

    pixels: int
    channels: int  # in one block of weights
    unroll: int = 1  # steps written out in each round of the loop over depth
    ragged: bool = False  # whether the last block may be short of channels
    rest: int = 0  # the channels of a short last block, if that has code of its own
    grouped: bool = False  # whether the convolution has more than one group
    packs_rows: bool = False  # whether `pack` takes one window row at a time
    by_line: bool = False  # whether it has line records, which needs `each_channel`
    reads_in_place: ClassVar[bool] = False  # whether source bytes serve as a patch unpacked
    step: ClassVar[int] = 1  # inputs per step
    alignment: ClassVar[int] = (
        WORD_BYTES  # of its buffers and blocks: the widest load that it makes
    )

    @property
    def depth_multiple(self) -> int:
        return self.step * self.unroll

    @property
    def record_bytes(self) -> int:
        return LINE_BYTES if self.by_line else layout.SCALING_BYTES

    @property
    def narrowed(self) -> Microkernel:
        return replace(self, channels=self.rest, rest=0)

    @property
    def spare_bytes(self) -> int:
        """The scratch that it needs past the end of its patch."""
        return 0

    @abstractmethod
    def blocks(self, layer: Blocks) -> list[bytes]:
        """The weights of each block, as `sums` reads them."""

    @abstractmethod
    def cycles(self, layer: Blocks) -> tuple[float, float]:
        """Estimates the cycles to pack one input, and to multiply one patch by every block."""

    @abstractmethod
    def packed_bytes(self, depth: Expression) -> Expression: ...

    @abstractmethod
    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        """Emits the products of one block. Returns its sums, by channel and then by pixel."""

    def row_bytes(self, size: Expression) -> Expression:
        """How far apart the packed rows of a window begin."""
        return self.packed_bytes(size)

    def prepare(self, call: Expression, channels: Expression) -> None:
        return None

    def split(self, total: Expression) -> tuple[Expression, Expression]:
        """Turns a value from `sums` into the true sum, and four times that sum."""
        return total, total << 2

    @generator
    def weight_bytes(self, code: Builder, call: Expression, channels: Expression) -> Expression:
        if not self.grouped:
            return 0
        blocks = code.divide(channels + (self.channels - 1), self.channels)
        size: Expression = blocks * (code.call(parameter, call, BLOCK_WORDS) * 4)
        return size

    @generator
    def multiply(
        self,
        code: Builder,
        call: Expression,
        patch: Expression,
        weights: Expression,
        channels: Expression,
        pixel: Expression,
        output: Output,
    ) -> None:
        depth, step, words = (
            code.settle(code.call(parameter, call, name))
            for name in (layout.CONV_DEPTH, layout.NODE_CHANNELS, BLOCK_WORDS)
        )
        step = step >> 1 if is_wide(output) else step
        block, cursor, end = map(code.variable, (weights, pixel, pixel + channels))
        work = Work(patch, depth, block, cursor, end, step, output)
        stop = code.variable(end - self.rest) if self.rest else end
        any_whole = Operation("<", (cursor, stop)) if self.rest else 1
        with code.when(any_whole), code.repeat("<", cursor, stop):
            self.multiply_block(code, work)
            code.assign(block, block + words * 4)
        if self.rest:
            with code.when(Operation("<", (cursor, end))):
                self.narrowed.multiply_block(code, work)

    def multiply_block(self, code: Builder, work: Work) -> None:
        """Writes the block's channels of each pixel, and moves `cursor` past them."""
        patch, depth, block, cursor, end, step, output = work
        totals = self.sums(code, patch, depth, block)
        records, pixel = nearby(code, block), nearby(code, cursor)
        for channel, sums in enumerate(totals):
            wanted = tree.binary("<", pixel + channel, end) if self.ragged and channel else 1
            with code.when(wanted):
                record = records + channel * layout.SCALING_BYTES
                self.write(code, sums, record, pixel + channel, step, output)
        code.assign(cursor, pixel + self.channels)

    @contextmanager
    def each_channel(
        self, code: Builder, block: Expression, cursor: Variable, end: Expression
    ) -> Iterator[Variable]:
        """A loop that yields each scaling record of a block, and moves `cursor` along."""
        record, last = code.variable(block), code.variable(cursor + self.channels)
        with code.when(Operation(">", (last, end)) if self.ragged else 0):
            code.assign(last, end)
        with code.repeat("!=", cursor, last):
            yield record
            code.assign(record, record + self.record_bytes)
            code.assign(cursor, cursor + 1)

    def write(
        self,
        code: Builder,
        sums: Sequence[Expression],
        record: Expression,
        address: Expression,
        step: Expression,
        output: Output,
    ) -> None:
        store = result_writer(code, record, output, self.by_line)
        for pixel, total in enumerate(sums[: self.pixels]):
            store(address, step * pixel, *self.split(total))

    @staticmethod
    def bias(weights: Expression, channel: int) -> Expression:
        return tree.load(4, weights + channel * layout.SCALING_BYTES, layout.SCALING_BIAS)


def requantizer(
    code: Builder, record: Expression, output: Output, by_line: bool
) -> Callable[[Expression, Expression], Expression]:
    """Loads a channel's scaling into registers, and returns `requantize_by` for that channel."""
    _, _, *parts = code.call(factor_of, record, by_line)
    kept = [
        each if isinstance(each, int) else code.assign(Variable("factor"), each) for each in parts
    ]
    factor = Factor._make((record, by_line, *kept))
    return lambda total, quadruple: code.call(requantize_by, total, quadruple, factor, output)


def result_writer(
    code: Builder, record: Expression, output: Output, by_line: bool
) -> Callable[[Expression, Expression, Expression, Expression], None]:
    """Returns what stores a channel's result, given an address, an index, a sum and four times it.

    A microkernel that stores its results through this serves recurrent layers too.
    """
    if is_wide(output):
        return lambda at, index, total, _: code.call(store_wide, at, index, total, record, output)
    requantize = requantizer(code, record, output, by_line)
    return lambda at, index, total, quadruple: code.store(
        1, at, index, requantize(total, quadruple)
    )


@contextmanager
def stepping(
    code: Builder, size: Expression, pointers: Sequence[tuple[Expression, Expression]]
) -> Iterator[list[Expression]]:
    """A loop in which each pointer moves by its stride, until the first has moved by `size`."""
    (start, stride), *_ = pointers
    if size == stride:
        yield [code.settle(pointer) for pointer, _ in pointers]
        return
    cursors = [code.variable(pointer) for pointer, _ in pointers]
    with code.repeat("!=", cursors[0], code.variable(start + size)):
        yield list(cursors)
        for cursor, (_, distance) in zip(cursors, pointers, strict=True):
            code.assign(cursor, cursor + distance)


def largest_divisor(number: Expression, most: int, fallback: int = 1) -> int:
    """The largest divisor up to `most`, or `fallback` if only the board will know the number."""
    if not isinstance(number, int):
        return fallback
    return max(each for each in range(1, most + 1) if number % each == 0)
