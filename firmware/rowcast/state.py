"""Gives a network's state its initial values. The state follows its tables, outside the arena."""

from __future__ import annotations

import struct
from typing import Any

from . import layout


def run(tables: Any, state: Any, /) -> None:
    """`state` is the manifest's entry, whose fields are layout's STATE_ constants."""
    state[layout.STATE_IS_SPOILT] = 1
    tables = memoryview(tables)
    run, at = state[layout.STATE_RUNS], state[layout.STATE_START]
    while at < state[layout.STATE_STOP]:
        given, size = struct.unpack_from(layout.STATE_RUN_FORMAT, tables, run)
        run += layout.STATE_RUN_BYTES + given
        tables[at : at + given] = tables[run - given : run]
        while given < size:  # The given bytes repeat, so each copy doubles them.
            count = min(given, size - given)
            tables[at + given : at + given + count] = tables[at : at + count]
            given += count
        at += size
    state[layout.STATE_IS_SPOILT] = 0
