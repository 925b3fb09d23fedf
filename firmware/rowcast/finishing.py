"""The last step of loading: digests the reads of a frame, and notes what close() must forget."""

from __future__ import annotations

import struct
import sys
from array import array
from typing import Any

from . import layout


def run(network: Any, job: Any, /) -> None:
    if not sys.platform.startswith("esp"):  # It never frees code, so it must import each only once.
        # Nor does the unix port, so it keeps the modules that have a function of machine code.
        kept: Any = sys.platform in ("linux", "darwin") and type(network.rewind)
        network.modules = [
            name[8:]
            for name in sys.modules
            if name.startswith("rowcast.")
            and name not in job[layout.JOB_MODULES]
            and kept not in map(type, sys.modules[name].__dict__.values())
        ]
    if network.windows:
        network.alone(_take, network, network.windows)


def _take(network: Any, windows: Any) -> None:
    """Makes a frame's reads while the file is known to be whole, for each frame to compare with."""
    check, file = network.check_read, network.file
    last = layout.CHECKS_DIGESTS
    largest = 0
    for window in reads(network.tables, windows):
        if isinstance(window, tuple):  # There is no arena yet, so this is still a start and a size.
            largest = max(largest, window[1])
            last += window[1] > 0
        else:
            last += not isinstance(window, int)
    network.checks = checks = array("i", range(last + 1))
    checks[layout.CHECKS_NEXT] = layout.CHECKS_DIGESTS
    checks[layout.CHECKS_HEADER] = last
    if network.arena:
        network.arena[4 * layout.CONTROL_OWNER] = 0  # Another thread may have just run a frame.
    else:
        scratch = memoryview(bytearray(largest))
        windows = [scratch[:size] if size else start for start, size in windows]
    header = (layout.HEADER_CHECKSUM, network.spare[0])
    for series in (reads(network.tables, windows), header):
        for window in series:
            if isinstance(window, int):
                file.seek(window)
            else:
                check(window, file.readinto(window), checks)
                checks[checks[layout.CHECKS_NEXT] - 1] = checks[layout.CHECKS_FOUND]


def reads(tables: bytes, windows: Any, /) -> Any:
    """Yields the entry of `windows` for each read and seek in a frame, in order."""
    at = struct.unpack_from("<I", tables, 4 * layout.TABLES_SEQUENCE)[0]
    latest = -1  # where the latest read is, so that a loop without one can be passed over
    rounds = [0] * layout.MAX_NESTING
    while True:
        kind = tables[at + 1] >> layout.STEP_SHIFT - 8
        operand = (tables[at + 1] << 8 | tables[at]) - (kind << layout.STEP_SHIFT)
        fields = layout.LONG_FIELDS if kind == layout.STEP_LONG else 1
        if kind == layout.STEP_REPEAT:
            depth = tables[at + 4]
            rounds[depth] += 1
            fields = -operand
            if latest < at - 2 * operand or rounds[depth] == tables[at + 3] << 8 | tables[at + 2]:
                rounds[depth] = 0
                fields = 3
        elif kind == layout.STEP_ACT:
            if operand == layout.ACTION_END:
                return
            if operand & (1 << layout.ACTION_SHIFT) - 1 == layout.ACTION_READ:
                latest = at
                yield windows[operand >> layout.ACTION_SHIFT]
        at += 2 * fields
