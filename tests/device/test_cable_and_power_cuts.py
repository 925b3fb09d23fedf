"""The cable or the power fails at seeded points, and a working network must survive.

ROWCAST_CUTS sets how many points each test tries.
"""

from zlib import crc32

import pytest

from rowcast_tools.device import flash_runtime, push_bundle
from rowcast_tools.device.runtime_update import stamped_runtime
from rowcast_tools.device.storage import Change, Storage
from rowcast_tools.errors import RowcastError
from support.cuts import CUTS, survives_cuts
from support.deploying import checksums, execute, large_bundle, release_runtime, self_test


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
