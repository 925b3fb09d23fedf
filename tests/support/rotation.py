"""Shares many cases out among a few targets, so that the suite stays quick.

ROWCAST_THOROUGH=1 runs every case on every target.
"""

import os
from zlib import crc32


def in_rotation(names, targets, each):
    """Pairs every name with `each` of the targets. A new name does not move the others."""
    count = len(targets) if os.environ.get("ROWCAST_THOROUGH") else each
    return [
        (name, targets[(crc32(name.encode()) + turn) % len(targets)])
        for name in names
        for turn in range(count)
    ]
