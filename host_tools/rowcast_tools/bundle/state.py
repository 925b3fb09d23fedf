"""Lays out a network's state after its tables, and describes its initial values in few bytes."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from typing import NamedTuple

from rowcast import layout

from ..ir.graph import Graph
from ..ir.layer import padded
from ..ir.state import StateKey, States

# A pattern of one, two or four bytes that repeats so often that a run of its own is shorter.
_REPEATS = re.compile(rb"(.)\1{23,}|(..)\2{11,}|(....)\3{5,}", re.DOTALL)


class StateImage(NamedTuple):
    """All the state as one block."""

    data: bytes
    offsets: Mapping[int, int]  # where each stateful node's part starts in it

    @classmethod
    def of(cls, graph: Graph, alignment: int, states: States | None = None) -> StateImage:
        """Without `states`, it is as it is before the first run."""
        data = b""
        starts: dict[StateKey, int] = {}
        for key, values in (states or graph.initial_states()).items():
            starts[key] = len(data)
            data += padded(values.tobytes(), alignment)
        return cls(data, {node: starts[key] for node, (key, _) in graph.states.items()})

    def runs(self) -> bytes:
        """Each run gives some bytes, and the size that they fill by repeating."""
        runs, done = [], 0
        for match in _REPEATS.finditer(self.data):
            runs += [(self.data[done : match.start()], match.start() - done)]
            runs += [(match[1] or match[2] or match[3], len(match[0]))]
            done = match.end()
        runs += [(self.data[done:], len(self.data) - done)]
        return b"".join(
            struct.pack(layout.STATE_RUN_FORMAT, len(given), size) + given
            for given, size in runs
            if size
        )


class StatePlace(NamedTuple):
    """The first fields of the manifest's `state`. The bundle's tables end before `start`."""

    runs: int
    start: int
    stop: int
