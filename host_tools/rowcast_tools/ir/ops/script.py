"""Many small layers as one, which holds one copy of each matrix and of all their code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rowcast import layout
from rowcast.kernels import script as fields
from rowcast.kernels.script import TILE_CHANNELS

from ...errors import RowcastError
from ..layer import Layer, Target, aligned, padded
from ..op import Op
from ..scaling import SUM_LIMIT, Scaling, Sums
from ..spans import Span
from ..tensors import (
    STORED_OFFSET,
    Arrays,
    Int8Array,
    Int64Array,
    Shape,
    Tensor,
    Tensors,
    to_stored,
)
from .convolution import Convolution
from .elementwise import Literal, Lookup
from .pairwise import Add, Multiply, Pairwise
from .recurrent import Products

MOST_VALUES = (1 << fields.KIND_SHIFT - fields.COUNT_SHIFT) - 1  # of one instruction
RESULT, SCRATCH = -2, -1  # Any other `Place.row` counts the rows that the sources' spans give.
_UNIT_INSTRUCTIONS = 16
_TILE_COST = 20  # in weights, for each channel: its record, and the time to add up its parts


class Place(NamedTuple):
    row: int
    offset: int


@dataclass(frozen=True, eq=False)
class Work:
    """One small layer. With no op, it copies its operand."""

    op: Convolution | Literal | Lookup | Pairwise | None
    sources: Tensors
    result: Tensor

    @classmethod
    def of(cls, op: Op, sources: Tensors, result: Tensor) -> Work | None:
        """None if no instruction can do it."""
        size, sources = result.shape.size, () if isinstance(op, Literal) else sources
        if any(
            each.shape.height > 1 or each.shape.size > MOST_VALUES for each in (*sources, result)
        ):
            return None
        if isinstance(op, Literal) or (isinstance(op, Lookup) and op.table.ndim == 1):
            return cls(op, sources, result)
        if isinstance(op, Convolution) and op.weights.shape == (size, *sources[0].shape):
            work, is_padded = (
                cls(op, sources, result),
                np.any(op.padding(sources[0].shape, result.shape)),
            )
            return None if is_padded or work.sums(op).beyond(SUM_LIMIT) else work
        if isinstance(op, Pairwise) and type(op) in (Add, Multiply):
            first, second, _ = (each.shape.size for each in op.operands(sources, result))
            return cls(op, sources, result) if first == size and second in (1, size) else None
        return None

    def sums(self, op: Convolution) -> Sums:
        weights = op.weights.reshape(len(op.weights), -1).astype(np.int64)
        bias = op.bias - (self.sources[0].zero_point + STORED_OFFSET) * weights.sum(axis=1)
        least, most = (255 * weights.clip(*side).sum(axis=1) for side in ((None, 0), (0, None)))
        return Sums(Scaling.of(op.factors), bias, least, most)

    @cached_property
    def matrix(self) -> tuple[int, bytes] | None:
        """The number of channels and the weights, if it is a dense layer."""
        if not isinstance(self.op, Convolution):
            return None
        return len(self.op.weights), self.op.weights.tobytes()

    @cached_property
    def values(self) -> bytes:
        """An operand that is constant."""
        if isinstance(self.op, Literal):
            return to_stored(self.op.values)
        return (
            to_stored(self.op.constant[0])
            if isinstance(self.op, Pairwise) and self.op.constant
            else b""
        )

    @cached_property
    def constants(self) -> tuple[int, bytes]:
        """The kind of its instruction, and what that needs besides its operands."""
        op = self.op
        if op is None or isinstance(op, Literal):
            return fields.COPY, b""
        if isinstance(op, Lookup):
            return fields.LOOK_UP, to_stored(op.table)
        head = to_stored(np.array([self.result.zero_point, *op.clamp]))
        if isinstance(op, Convolution):
            scaling, bias, _, _ = self.sums(op)
            head += self.sources[0].shape.size.to_bytes(2, "little")
            return fields.DENSE, padded(head, fields.HEAD_BYTES) + bytes(scaling.records(bias))
        tensors = op.operands(self.sources, self.result)
        _, weights, parameters = op.kernel(tensors)
        head += padded(bytes(value for _, value in parameters), 2)
        head += bytes([tensors.second.shape.size > 1])
        kind = fields.ADD if isinstance(op, Add) else fields.MULTIPLY
        return kind, padded(head, fields.HEAD_BYTES) + weights


class Instruction(NamedTuple):
    work: Work
    target: Place
    operands: Sequence[Place]


@dataclass(frozen=True, eq=False)
class Script(Op):
    """Its result is one row, with whatever later nodes need. `rows` are those of each source."""

    instructions: Sequence[Instruction]
    rows: Sequence[range]
    scratch_bytes: int

    @property
    def label(self) -> str:
        return f"script of {len(self.instructions)}"

    def macs(self, result: Tensor) -> int:
        return sum(len(work.matrix[1]) for work, _, _ in self.instructions if work.matrix)

    def units(self, sources: Tensors, result: Tensor) -> int:
        return -(-len(self.instructions) // _UNIT_INSTRUCTIONS)

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return tuple(Span(len(each), stride=0, padding=-each.start) for each in self.rows)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        rows: list[Int8Array] = [
            whole[row].ravel() for whole, own in zip(values, self.rows, strict=True) for row in own
        ]
        rows += [np.zeros(size, np.int8) for size in (result.shape.size, self.scratch_bytes)]

        def view(place: Place, tensor: Tensor) -> Int8Array:
            return rows[place.row][place.offset :][: tensor.shape.size].reshape(tensor.shape)

        for work, target, operands in self.instructions:
            given = list(map(view, operands, work.sources))
            made = work.op.evaluate(given, work.sources, work.result) if work.op else given[0]
            view(target, work.result)[:] = made
        return rows[RESULT].reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        works = [each.work for each in self.instructions]
        matrices = dict.fromkeys(work.matrix for work in works if work.matrix)
        layer, tiles = _tiled(
            [np.frombuffer(data, np.int8).reshape(n, -1) for n, data in matrices], target
        )
        tiles_of = dict(zip(matrices, tiles, strict=True))
        offsets, size = {}, fields.INSTRUCTION_BYTES * len(works)
        for data in dict.fromkeys(
            each for work in works for each in (work.constants[1], work.values)
        ):
            offsets[data], size = size, size + aligned(len(data))
        tiles_at, sums_at = aligned(size, layer.alignment), layer.scratch(TILE_CHANNELS)
        widest = max((channels for channels, _ in matrices), default=0)
        values_at = sums_at + 4 * aligned(widest, TILE_CHANNELS)

        def word(address: int, offset: int) -> int:
            if offset >> fields.PLACE_SHIFT or address // 2 >> 31 - fields.PLACE_SHIFT:
                raise RowcastError("its steps read too much at once. Use a shorter sequence.")
            return address // 2 << fields.PLACE_SHIFT | offset

        def located(place: Place) -> int:
            if place.row == SCRATCH:
                return word(layout.CALL_SCRATCH, values_at + place.offset)
            is_result = place.row == RESULT
            return word(
                layout.CALL_OUTPUT if is_result else layout.CALL_ROWS + 2 * place.row, place.offset
            )

        words, cycles = [], 0.0
        for work, place, operands in self.instructions:
            (kind, constants), count = work.constants, work.result.shape.size
            fixed = offsets[work.values]
            cycles += (count + 2) * target.cycles_per_value
            if work.matrix:
                first, stop = tiles_of[work.matrix]
                fixed = tiles_at + first * layer.block_bytes
                cycles += layer.cycles * (stop - first) * layer.block_bytes / len(layer.weights)
            places = [*map(located, (place, *operands)), *[word(layout.CALL_WEIGHTS, fixed)] * 2]
            head = kind << fields.KIND_SHIFT | count << fields.COUNT_SHIFT | offsets[constants] // 4
            words.append([head, *places[:3]])
        data = np.array(words, "<i4").tobytes() + b"".join(map(padded, offsets))
        parameters = {
            layout.NODE_ROWS: self.units(sources, result),
            fields.INSTRUCTIONS: len(works),
            fields.UNIT_INSTRUCTIONS: _UNIT_INSTRUCTIONS,
            fields.SUMS_WORD: sums_at // 4,
        }
        return replace(
            layer,
            kernel="script",
            parameters={**layer.parameters, **parameters},
            weights=padded(data, layer.alignment) + layer.weights,
            block_channels=0,
            block_bytes=0,
            scratch_bytes=values_at + self.scratch_bytes,
            keeps_scratch="frame",
            cycles=int(cycles),
        )


def _tiled(matrices: Sequence[Int8Array], target: Target) -> tuple[Layer, list[tuple[int, int]]]:
    """A layer whose groups are the tiles of all the matrices, and the groups that each one has."""

    def cost(depth: int) -> int:
        return sum(len(each) * -(-each.shape[1] // depth) for each in matrices) * (
            depth + _TILE_COST
        )

    def tiles_of(matrix: Int8Array) -> Int64Array:
        channels, inputs = matrix.shape
        whole = np.pad(
            matrix.astype(np.int64), [(0, -channels % TILE_CHANNELS), (0, -inputs % depth)]
        )
        return whole.reshape(len(whole), -1, depth).swapaxes(0, 1).reshape(-1, depth)

    depth = min(range(4, 260, 4), key=cost)
    parts = list(map(tiles_of, matrices))
    # The microkernel knows the size of a group only if there are at least two.
    spare = max(0, 2 * TILE_CHANNELS - sum(map(len, parts)))
    weights = np.vstack([*parts, np.zeros((spare, depth), np.int64)])
    zeros = np.zeros(len(weights), np.int64)
    layer = Products(weights, zeros, Scaling.of(zeros)).lower(
        -STORED_OFFSET, Shape(1, 1, len(weights)), len(weights) // TILE_CHANNELS, target
    )
    ends = np.cumsum([0, *map(len, parts)]) // TILE_CHANNELS
    return layer, list(zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True))
