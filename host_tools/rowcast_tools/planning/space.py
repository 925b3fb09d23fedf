"""Places each segment's buffers among the pages that it inherits.

When the gaps do not suit, the pages are moved together, so the arena is never larger than the
bytes in use at its fullest.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .plan import Move

_FOREVER = 1 << 30  # the arena's two ends outlast every block


class Block(NamedTuple):
    size: int
    until: int  # the position of its last reader


class Space:
    def __init__(self, base: int, top: int) -> None:
        self._base, self._top = base, top
        self.pages: dict[int, tuple[int, Block]] = {}  # each page's offset, by position

    def release(self, position: int) -> None:
        """Frees the pages that nothing reads from there on."""
        self.pages = {key: page for key, page in self.pages.items() if page[1].until >= position}

    def fit(self, blocks: Sequence[Block], overwritten: int, head_start: int) -> list[int] | None:
        """An offset for each block, leaving `head_start` bytes free below the overwritten page."""
        taken = [(0, self._base, _FOREVER), (self._top, self._top, _FOREVER)]
        for key, (offset, block) in self.pages.items():
            taken.append(
                (
                    offset - (head_start if key == overwritten else 0),
                    offset + block.size,
                    block.until,
                )
            )
        taken.sort()
        if any(low[1] > high[0] for low, high in pairwise(taken)):
            return None
        offsets = [self._base] * len(blocks)
        # Each block goes next to the neighbour that will last longest, so that gaps stay large.
        for index in sorted(range(len(blocks)), key=lambda i: (-blocks[i].until, -blocks[i].size)):
            size, until = blocks[index]
            spots = [
                spot
                for low, high in pairwise(taken)
                if (room := high[0] - low[1]) >= size
                for spot in ((low[2], -room, low[1]), (high[2], -room, high[0] - size))
            ]
            if not spots:
                return None
            offsets[index] = max(spots)[2]
            taken = sorted([*taken, (offsets[index], offsets[index] + size, until)])
        return offsets

    def compact(self, overwritten: int, head_start: int) -> list[Move]:
        """Packs the pages against the top, in their present order."""
        moves, edge = [], self._top
        for key, (offset, block) in sorted(self.pages.items(), key=lambda page: -page[1][0]):
            edge -= block.size
            self.pages[key] = (edge, block)
            if edge != offset:
                moves.append(Move(offset, edge, block.size))
            edge -= head_start if key == overwritten else 0
        # A page may land only where the others have already left.
        down = [move for move in moves if move.target < move.source]
        return down[::-1] + [move for move in moves if move.target > move.source]
