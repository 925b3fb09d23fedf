"""Stores 4-bit weights at 4 bits, however a microkernel has laid them out.

`rowcast.nibbles` describes the runs and blocks, and widens them on the board.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rowcast import layout
from rowcast.finishing import reads
from rowcast.nibbles import BLOCK_BYTES, widen

from ..ir.graph import Graph
from ..ir.layer import aligned
from ..ir.ops.convolution import Convolution
from ..ir.ops.folded import Folded
from .tables import Tables

HOOK = "nibbles"
_FEWEST_WEIGHTS = 4096  # Fewer would save less flash than the board's module takes.
_SHORTEST_RUN = 4  # words, which then save as many bytes as a header takes
_LONGEST = 255


def has_four_bits(graph: Graph) -> bool:
    ops = (node.op.first.op if isinstance(node.op, Folded) else node.op for node in graph.nodes)
    layers = (op.weights for op in ops if isinstance(op, Convolution))
    return sum(x.size for x in layers if x.min() >= -8 and x.max() < 8) >= _FEWEST_WEIGHTS


def wants_nibbles(graph: Graph, tables: Tables) -> bool:
    """Mapped and held weights are used where they lie, so only those that are read are narrow."""
    seeks = [start for start, size in tables.weight_buffers if not size]
    return min(seeks, default=-1) >= tables.held_bytes and has_four_bits(graph)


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
        for plain, narrow, flip in _runs(tables.weights[start:stop]):
            while plain or narrow:
                room = -(len(data) + 4) % BLOCK_BYTES
                copied = min(len(plain), 4 * _LONGEST, room)
                widening = min(len(narrow), 4 * _LONGEST, room - copied) * (copied == len(plain))
                header = (
                    copied // 4
                    | widening // 4 << layout.NIBBLE_NARROW_SHIFT
                    | flip << layout.NIBBLE_FLIP_SHIFT
                )
                data += (header * bool(room)).to_bytes(4, "little")
                data += bytes(plain[:copied]) + narrow[:widening]
                plain, narrow = plain[copied:], narrow[widening:]
    buffers = [(start if size else moved[start], size) for start, size in tables.weight_buffers]
    return replace(
        tables, weights=bytes(data + bytes(-len(data) % BLOCK_BYTES)), weight_buffers=buffers
    )


def widened(section: bytes, held_bytes: int) -> bytes:
    """The weights section as the kernels see it."""
    whole, places = bytearray(2 * len(section)), array("i", (0, 0, BLOCK_BYTES // 4))
    for start in range(aligned(held_bytes, BLOCK_BYTES), len(section), BLOCK_BYTES):
        places[0] = 0
        widen(whole, section[start : start + BLOCK_BYTES], len(whole), places)
    return section[:held_bytes] + bytes(whole[: 4 * places[1]])


def _runs(data: bytes) -> Iterator[tuple[memoryview, memoryview, int]]:
    """Each run's whole bytes, such as biases and code, then its nibbles and their flip."""
    words = np.frombuffer(data, np.uint8).reshape(-1, 4)
    found: list[tuple[int, int, int, NDArray[np.uint8]]] = []
    for flip in (0, 128):  # Kernels take their weights as stored bytes, or as signed ones.
        nibbles = (words ^ np.uint8(flip)) - np.uint8(layout.NIBBLE_LOWEST)
        fits = (nibbles < 16).all(axis=1)
        edges = np.flatnonzero(np.diff(fits, prepend=False, append=False)).reshape(-1, 2).tolist()
        found += [(a, b, flip, nibbles) for a, b in edges if b - a >= _SHORTEST_RUN]
    done = 0
    for start, stop, flip, nibbles in sorted(found, key=lambda run: run[0]):
        stop -= (stop - start) % 2
        narrow = nibbles[start:stop:2] | nibbles[start + 1 : stop : 2] << 4
        yield memoryview(data)[4 * done : 4 * start], memoryview(narrow.tobytes()), flip
        done = stop
    yield memoryview(data)[4 * done :], memoryview(b""), 0
