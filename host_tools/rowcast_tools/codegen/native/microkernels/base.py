"""What every convolution tile shares. `rowcast.kernels.convolution.convolve` drives them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcast import layout
from rowcast.kernels.memory import parameter
from rowcast.kernels.scaling import Output

from ....ir.ops.scaling import Int64Array, Scaling
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation, Variable
from ..library import nearby
from .lines import LINE_BYTES, line_records, requantizer

BLOCK_WORDS = layout.CONV_DEPTH + 1  # a parameter: the size of one block of weights


@dataclass(frozen=True)
class Blocks:
    """A layer in blocks of a tile's channels, padded with zeros: blocks x channels (x depth)."""

    weights: Int64Array
    bias: Int64Array
    scaling: Scaling
    used_channels: int
    lines: Int64Array | None = None  # in place of the scaling, for a tile that goes `by_line`
    groupings: dict[int, NDArray[np.bool_]] = field(default_factory=dict)  # for lane tiles to reuse

    def part(self, blocks: slice, channels: int) -> Blocks:
        kept = np.s_[blocks, :channels]
        scaling = Scaling(*(each[kept] for each in self.scaling))
        return Blocks(self.weights[kept], self.bias[kept], scaling, self.bias[kept].size)

    def records(self, bias: Int64Array) -> list[bytes]:
        """Each block's scaling records. A bias is kept modulo 2**32."""
        flat = Scaling(*(each.ravel() for each in self.scaling))
        records = flat.records(bias.ravel().astype(np.int32))
        records = records if self.lines is None else line_records(self.lines, bias)
        return [block.tobytes() for block in records.reshape(len(bias), -1)]


class Work(NamedTuple):
    """A patch, the block of weights to apply to it, and where the results go."""

    patch: Expression
    depth: Expression
    block: Variable
    cursor: Variable  # the first pixel's next channel
    end: Variable
    step: Expression  # between pixels
    output: Output


@dataclass(frozen=True, kw_only=True)
class Tile(ABC):
    pixels: int
    channels: int  # in one block of weights
    unroll: int = 1  # steps written out in each round of the loop over depth
    ragged: bool = False  # the last block may be short of channels
    rest: int = 0  # or else, the channels of a last block that has narrower code of its own
    grouped: bool = False
    packs_rows: bool = False
    by_line: bool = False  # only tiles that go through `each_channel` can
    reads_in_place: ClassVar[bool] = False
    step: ClassVar[int] = 1  # inputs per step

    @property
    def depth_multiple(self) -> int:
        return self.step * self.unroll

    @property
    def record_bytes(self) -> int:
        return LINE_BYTES if self.by_line else layout.SCALING_BYTES

    @property
    def narrowed(self) -> Tile:
        return replace(self, channels=self.rest, rest=0)

    @property
    def spare_bytes(self) -> int:
        """What it may use past the end of its patch."""
        return 0

    @abstractmethod
    def blocks(self, layer: Blocks) -> list[bytes]:
        """The weights of each block, as `sums` reads them."""

    @abstractmethod
    def cycles(self, layer: Blocks) -> tuple[float, float]:
        """Estimates for one patch: packing each input, and multiplying every block."""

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
        """A value from `sums` as the true sum, and as four times that."""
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
        requantize = requantizer(code, record, output, self.by_line)
        for pixel, total in enumerate(sums[: self.pixels]):
            code.store(1, address, step * pixel, requantize(*self.split(total)))

    @staticmethod
    def bias(weights: Expression, channel: int) -> Expression:
        return tree.load(4, weights + channel * layout.SCALING_BYTES, layout.SCALING_BIAS)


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
    """`fallback` is for a number that only the board will know."""
    if not isinstance(number, int):
        return fallback
    return max(each for each in range(1, most + 1) if number % each == 0)
