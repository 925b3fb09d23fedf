"""When an old copy and a new one do not both fit, the old one goes only if the user agrees."""

import zipfile
from zlib import crc32

import pytest

from rowcast_tools.device import flash_runtime, push_bundle
from rowcast_tools.device.connection import connect
from rowcast_tools.device.storage import Change, Storage
from rowcast_tools.errors import RowcastError
from support.command_line import rowcast
from support.deploying import (
    checksums,
    execute,
    large_bundle,
    large_model,
    release_runtime,
    self_test,
    spoil_self_tests,
)
from support.released_bundles import FOLDER

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def leave_free(board, blocks):
    source = f"""
import os
with open("filler", "wb") as file:
    file.write(bytes(4096))
    for _ in range(os.statvfs("/")[4] - {blocks}):
        file.write(bytes(4088))
"""
    execute(board, source)


def put(board, files):
    with connect(board.port) as connection:
        Storage(connection).stage(Change(files))


def unasked(question):
    raise AssertionError(question)


@pytest.fixture
def full(new_board, tmp_path):
    """A board with a bundle of 60 KB, and 40 KB free."""
    board = new_board()
    (tmp_path / "net.tflite").write_bytes(large_model(60))
    rowcast("deploy", "net.tflite", "--port", board.port)
    leave_free(board, 10)
    return board


def test_push_overwrites_only_with_consent(full, tmp_path):
    before, questions = checksums(full), []
    path = large_bundle(tmp_path, 70, version="2").path
    printed = rowcast("push", path, "--force", "--port", full.port, status=1)
    assert "add --overwrite, which removes the old /net.rcb first" in printed
    with pytest.raises(RowcastError, match="bytes of flash"):
        push_bundle(path, full.port, overwrite=questions.append)
    assert len(questions) == 1 and "Remove the board's /net.rcb first?" in questions[0]
    with pytest.raises(RowcastError, match=r"or use a smaller model\.$"):
        push_bundle(large_bundle(tmp_path, 110).path, full.port, overwrite=unasked)
    assert checksums(full) == before
    path = large_bundle(tmp_path, 70, version="2").path
    printed = rowcast("push", path, "--overwrite", "--port", full.port)
    assert "net, version 2" in printed and "passed its self-test" in printed
    assert checksums(full) == before | {"/net.rcb": crc32(path.read_bytes())}
    assert push_bundle(large_bundle(tmp_path, 2).path, full.port, overwrite=unasked)["self_tested"]


def test_a_failure_after_overwriting_says_what_is_gone(full, tmp_path, monkeypatch):
    spoil_self_tests(monkeypatch)
    (tmp_path / "net.tflite").write_bytes(large_model(70))
    printed = rowcast("deploy", "net.tflite", "--yes", "--port", full.port, status=1)
    assert "--overwrite" in printed and "/net.rcb" in checksums(full)
    printed = rowcast("deploy", "net.tflite", "--overwrite", "--port", full.port, status=1)
    assert "/net.rcb had already been removed" in printed and "othing was replaced" not in printed


def test_a_runtime_is_replaced_in_place_and_the_bundle_stays(full, monkeypatch):
    before = checksums(full)
    release_runtime(monkeypatch)
    with pytest.raises(RowcastError, match="removes the old /lib/rowcast first"):
        flash_runtime(full.port)
    assert checksums(full) == before
    outcome = flash_runtime(full.port, overwrite=lambda question: True)
    assert (outcome["overwritten"], outcome["reduced_runtime"]) == (["/lib/rowcast"], True)
    self_test(full)


def test_a_mapped_bundle_takes_the_old_ones_blocks_in_romfs(new_board, tmp_path):
    board = new_board(rom=b"\xff" * 81920)
    other = large_bundle(tmp_path, 2, "other.rcb", weights="mapped").path
    for path in (other, large_bundle(tmp_path, 40, weights="mapped").path):
        push_bundle(path, board.port)
    before, path = checksums(board), large_bundle(tmp_path, 50, weights="mapped").path
    with pytest.raises(RowcastError, match=r"ROMFS.*removes the old /rom/net\.rcb first"):
        push_bundle(path, board.port)
    assert checksums(board) == before
    push_bundle(path, board.port, overwrite=lambda question: True)
    assert checksums(board) == before | {"/rom/net.rcb": crc32(path.read_bytes())}


def test_the_first_releases_runtime_is_upgraded_beside_a_large_bundle(new_board):
    """Its stamp lists no modules, and its kernels would hide those in the archive."""
    board = new_board()
    names = ("__init__", "engine", "loader", "viper_start", "viper_convolve", "mine")
    files = {f"/lib/rowcast/{name}.mpy": b"old" for name in names}
    files["/lib/rowcast/stamp.py"] = b"DIGEST = 'first'\n"
    put(
        board,
        files | {"/net.rcb": (zipfile.Path(FOLDER / "format1.zip") / "tiles.rcb").read_bytes()},
    )
    leave_free(board, 45)
    assert "optional modules were left out" in rowcast("flash", "--port", board.port)
    self_test(board)
    left = [path for path, checksum in checksums(board).items() if checksum == crc32(b"old")]
    assert left == ["/lib/rowcast/mine.mpy"]


@pytest.mark.parametrize("kept_bytes", [None, 100])
def test_push_clears_up_after_an_update_that_was_cut_short(new_board, tmp_path, kept_bytes):
    board, data = new_board(flash_blocks=16), large_bundle(tmp_path, 2).path.read_bytes()
    put(board, {"/net.rcb": data[:kept_bytes], "/net.rcb.rowcast-new": data})
    with pytest.raises(RowcastError, match="bytes of flash"):
        push_bundle(large_bundle(tmp_path, 70).path, board.port)
    assert ("/net.rcb.rowcast-new" in checksums(board)) == bool(kept_bytes)
    path = large_bundle(tmp_path, 3).path
    push_bundle(path, board.port)
    assert checksums(board) == {"/net.rcb": crc32(path.read_bytes())}
