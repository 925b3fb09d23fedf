"""Tells whether two calls that run at once could disturb each other."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple


class Footprint(NamedTuple):
    """The stretches of the arena that one call uses, apart from its weights and code.

    Those are left out since the calls of a pair share them, and each must find them whole.
    """

    node: int
    reads: list[slice]
    writes: list[slice]


def races(first: Footprint, second: Footprint) -> bool:
    """Whether either writes a byte that the other reads or writes."""
    meetings = (
        *product(first.writes, second.reads + second.writes),
        *product(first.reads, second.writes),
    )
    return any(max(a.start, b.start) < min(a.stop, b.stop) for a, b in meetings)
