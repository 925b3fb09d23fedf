"""The cable or the power fails at seeded points, and a working network must survive.

ROWCAST_CUTS sets how many points each test tries.
"""

import os
import random
from zlib import crc32

import pytest

from rowcast_tools.device import flash_runtime, push_bundle
from rowcast_tools.device.runtime import stamped_runtime
from rowcast_tools.device.storage import Change, Storage
from rowcast_tools.errors import RowcastError
from support.deploying import checksums, execute, large_bundle, release_runtime, self_test

CUTS = int(os.environ.get("ROWCAST_CUTS", "6"))


def cut_points(total, cuts, last):
    """One point in each of `cuts` equal stretches, and the `last` few, where the switch is."""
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
        # Staged files, and the bridge that a folder hides, go with the next transfer.
        found = {n: found[n] for n in found if "/.rowcast-" not in n and n != "/lib/rowcast.py"}
        assert found in (old, new), point
    assert failures >= min(cuts, total) - 1
    operation()
    assert checksums(board) == new


@pytest.fixture
def board(new_board, tmp_path):
    board = new_board()
    flash_runtime(board.port)
    push_bundle(large_bundle(tmp_path, 3).path, board.port)
    return board


@pytest.mark.parametrize("fault", ["cable", "power"])
def test_push(board, tmp_path, fault):
    path = large_bundle(tmp_path, 12).path
    survives_cuts(board, lambda: push_bundle(path, board.port), fault)


@pytest.mark.parametrize("fault", ["cable", "power"])
def test_flash(board, monkeypatch, fault):
    release_runtime(monkeypatch, added=bytes(9000))
    survives_cuts(board, lambda: flash_runtime(board.port), fault)


def test_push_through_ampy(board, tmp_path):
    path = large_bundle(tmp_path, 4).path
    push = lambda: push_bundle(path, board.port, transport="ampy")  # noqa: E731
    survives_cuts(board, push, "cable", cuts=CUTS // 3)


def test_flash_through_ampy(new_board):
    board = new_board()
    board.unplug_at = 12_000
    with pytest.raises(RowcastError, match="stopped answering"):
        flash_runtime(board.port, transport="ampy")
    board.replug()
    files = stamped_runtime(flash_runtime(board.port, transport="ampy")["architecture"])
    assert checksums(board) == {f"/lib/{name}": crc32(data) for name, data in files.items()}


def test_a_power_cut_between_the_renames_is_undone_by_the_next_import(board, monkeypatch):
    old = checksums(board)
    release_runtime(monkeypatch)
    switch = Storage.switch

    def two_renames(storage, change):
        switch(storage, Change(renames=change.renames[:2]))
        board.unplug_at = 0

    with monkeypatch.context() as patch, pytest.raises(RowcastError):
        patch.setattr(Storage, "switch", two_renames)
        flash_runtime(board.port)
    board.replug()
    assert execute(board, "import os\nprint('rowcast' in os.listdir('/lib'))") == "False"
    self_test(board)
    assert old.items() <= checksums(board).items()
