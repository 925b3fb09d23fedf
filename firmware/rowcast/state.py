"""Looks after a network's state, which lies just after its tables and so outside the arena."""

from __future__ import annotations

import struct
from typing import Any

from . import hooks, layout
from .network import Error


class Hook(hooks.Hook):
    """The tables describe the initial state from `runs` on, and the state begins at `start`."""

    def __init__(self, network: Any, manifest: Any, view: Any, runs: int, start: int, /) -> None:
        self._tables = network.tables
        self._runs = runs
        self._start = start
        self.reset()

    def reset(self) -> None:
        self._is_torn = True
        tables = memoryview(self._tables)
        run, at = self._runs, self._start
        while at < len(tables):
            given, size = struct.unpack_from(layout.STATE_RUN_FORMAT, tables, run)
            run += layout.STATE_RUN_BYTES + given
            tables[at : at + given] = tables[run - given : run]
            while given < size:  # The given bytes repeat, so each copy doubles them.
                count = min(given, size - given)
                tables[at + given : at + given + count] = tables[at : at + count]
                given += count
            at += size
        self._is_torn = False

    def prepare(self, kept: bool) -> None:
        if self._is_torn:
            raise Error("the last run stopped part-way, which spoils the state: call reset()")
        self._is_torn = True

    def finish(self) -> None:
        self._is_torn = False
