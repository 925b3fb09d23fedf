"""Stores 4-bit weights at 4 bits, however a microkernel has laid them out.

`rowcast.nibbles` describes the runs and blocks, and widens them on the board.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rowcast.finishing import reads
from rowcast.nibbles import BLOCK_BYTES, widen

from ..ir.graph import Graph
from ..ir.layer import aligned
from ..ir.ops.convolution import Convolution
from .tables import Tables

HOOK = "nibbles"
_FEWEST_WEIGHTS = 4096  # Fewer would save less flash than the board's module takes.
_SHORTEST_RUN = 6
_LOWEST = {1: 248, 2: 120}  # for each kind of run, the byte that a nibble of 0 stands for
_KIND_SHIFT = 6
_LONGEST = (1 << _KIND_SHIFT) - 1


def wants_nibbles(graph: Graph, tables: Tables) -> bool:
    """Mapped and held weights are used where they lie, so only those that are read are narrow."""
    layers = (node.op.weights for node in graph.nodes if isinstance(node.op, Convolution))
    count = sum(each.size for each in layers if each.min() >= -8 and each.max() < 8)
    seeks = [start for start, size in tables.weight_buffers if not size]
    return count >= _FEWEST_WEIGHTS and min(seeks, default=-1) >= tables.held_bytes


def narrowed(tables: Tables) -> Tables:
    """The tables with their weights as the file holds them, and their seeks to match."""
    seeks = {start for start, size in tables.weight_buffers if not size}
    cuts, position = {tables.held_bytes, len(tables.weights), *seeks}, 0
    for start, size in reads(tables.data, tables.weight_buffers):
        position = position + size if size else start
        cuts.add(position)
    data, moved = bytearray(tables.weights[: tables.held_bytes]), {}
    # No run passes the end of a read, and every seek finds the start of a block.
    for start, stop in pairwise(sorted(cuts)):
        if start in seeks or start == tables.held_bytes:
            data += bytes(-len(data) % BLOCK_BYTES)
        moved[start] = len(data)
        for kind, body in _runs(tables.weights[start:stop]):
            while body:
                count = min(len(body), _LONGEST, -(len(data) + 1) % BLOCK_BYTES)
                data += bytes([count and kind << _KIND_SHIFT | count]) + body[:count]
                body = body[count:]
    buffers = [(start if size else moved[start], size) for start, size in tables.weight_buffers]
    return replace(
        tables, weights=bytes(data + bytes(-len(data) % BLOCK_BYTES)), weight_buffers=buffers
    )


def widened(section: bytes, held_bytes: int) -> bytes:
    """The weights section as the kernels see it."""
    whole, places = bytearray(2 * len(section)), array("i", (0, 0, BLOCK_BYTES))
    for start in range(aligned(held_bytes, BLOCK_BYTES), len(section), BLOCK_BYTES):
        places[0] = 0
        widen(whole, len(whole), section[start : start + BLOCK_BYTES], places)
    return section[:held_bytes] + bytes(whole[: places[1]])


def _runs(data: bytes) -> Iterator[tuple[int, memoryview]]:
    """Each run's kind and stored bytes. Kind 0 is for biases, code and any other whole bytes."""
    values, found = np.frombuffer(data, np.uint8), []
    for kind, lowest in _LOWEST.items():
        fits = values - np.uint8(lowest) < 16
        edges = np.flatnonzero(np.diff(fits, prepend=False, append=False)).reshape(-1, 2).tolist()
        found += [(start, stop, kind) for start, stop in edges if stop - start >= _SHORTEST_RUN]
    done = 0
    for start, stop, kind in sorted(found):
        yield 0, memoryview(data)[done:start]
        done = stop - (stop - start) % 2
        nibbles = values[start:done] - np.uint8(_LOWEST[kind])
        yield kind, memoryview((nibbles[::2] | nibbles[1::2] << 4).tobytes())
    yield 0, memoryview(data)[done:]
