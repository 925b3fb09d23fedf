"""Cuts a stand-in board's cable or power at seeded points of a transfer."""

import os
import random

from rowcast_tools.errors import RowcastError
from support.deploying import checksums, self_test

CUTS = int(os.environ.get("ROWCAST_CUTS", "6"))


def cut_points(total, cuts, last):
    """Picks a point in each of `cuts` equal stretches, and the `last` few, which rename files."""
    rng, cuts = random.Random(total), min(cuts, total)
    spread = {rng.randrange(total * n // cuts, total * (n + 1) // cuts) for n in range(cuts)}
    return sorted(spread | set(range(max(0, total - last), total)))


def survives_cuts(board, operation, fault, path="/net.rcb", cuts=CUTS, last_writes=2):
    """After each cut the files are all old or all new, and doing it again finishes the job."""
    saved, old = board.images(), checksums(board)
    board.replug(saved)
    board.received = 0
    operation()
    total = board.received if fault == "cable" else board.writes
    new, failures = checksums(board), 0
    assert new != old
    for point in cut_points(total, cuts, last_writes if fault == "power" else 0):
        board.replug(saved)
        if fault == "cable":
            board.received, board.unplug_at = 0, point
        else:
            board.cut_power_after(point)
        try:
            operation()
        except RowcastError as error:
            assert "answer" in str(error), point
            failures += 1
        board.replug()
        self_test(board, path)
        found = checksums(board)
        # A cut may leave temporary files behind, which the next transfer removes.
        found = {n: found[n] for n in found if ".rowcast-" not in n and n != "/lib/rowcast.py"}
        assert found in (old, new), point
    assert failures >= min(cuts, total) - 1
    operation()
    assert checksums(board) == new
