"""Mapped bundles go into ROMFS, which MicroPython's own VfsRom then reads."""

from dataclasses import replace
from zlib import crc32

import pytest
from mpremote.romfs import VfsRomWriter

from rowcast_tools.commands.deploy import deploy_model
from rowcast_tools.device import detect_board, flash_runtime, push_bundle, verify_bundle
from rowcast_tools.device.storage import Change, Storage
from rowcast_tools.errors import RowcastError
from rowcast_tools.options import Options
from support.cuts import survives_cuts
from support.deploying import (
    checksums,
    execute,
    large_bundle,
    large_model,
    self_test,
    spoil_self_tests,
)

ROM_BYTES = 24 * 4096
FONT = bytes(range(251)) * 30
USERS_FILES = {
    "/rom/a.txt": crc32(b"odd"),
    "/rom/data/font.bin": crc32(FONT),
    "/rom/data/empty": 0,
    "/rom/z.txt": crc32(b"last"),
}


def users_image():
    writer = VfsRomWriter()
    writer.mkfile("a.txt", b"odd")
    writer.opendir("data")
    writer.mkfile("font.bin", FONT)
    writer.mkfile("empty", b"")
    writer.closedir()
    writer.mkfile("z.txt", b"last")
    return writer.finalise()


@pytest.fixture
def rom_board(new_board):
    def make(image=b"", **settings):
        board = new_board(rom=bytes(image).ljust(ROM_BYTES, b"\xff"), **settings)
        flash_runtime(board.port)
        return board

    return make


def in_rom(board):
    return {path: crc for path, crc in checksums(board).items() if path.startswith("/rom/")}


def mapped(folder, outputs, name="net.rcb"):
    return large_bundle(folder, outputs, name, weights="mapped").path


@pytest.mark.parametrize("style", ["device", "ioctl"])
def test_pushes_keep_what_is_there_and_reuse_the_space(rom_board, tmp_path, style):
    board = rom_board(users_image(), rom_style=style)
    for outputs in (30, 29, 28):  # together, more than the partition holds
        path = mapped(tmp_path, outputs, "né t.rcb")
        assert push_bundle(path, board.port)["path"] == "/rom/né t.rcb"
        assert in_rom(board) == USERS_FILES | {"/rom/né t.rcb": crc32(path.read_bytes())}
    assert push_bundle(path, board.port)["sent_bytes"] == 0
    assert verify_bundle(path, board.port)["path"] == "/rom/né t.rcb"


def test_the_weights_are_read_in_place(rom_board, tmp_path):
    board = rom_board()
    push_bundle(mapped(tmp_path, 80), board.port)
    taken = execute(
        board,
        "import gc, rowcast\ngc.collect()\nbefore = gc.mem_free()\n"
        "net = rowcast.load('/rom/net.rcb')\ngc.collect()\nprint(before - gc.mem_free())",
    )
    assert int(taken) < 30_000


def test_no_room_and_a_failed_self_test_change_nothing(rom_board, tmp_path, monkeypatch):
    board = rom_board(users_image())
    push_bundle(mapped(tmp_path, 30), board.port)
    before = checksums(board)
    with pytest.raises(RowcastError, match=r"bytes of ROMFS in one piece.*--weights file"):
        push_bundle(mapped(tmp_path, 60), board.port)
    spoil_self_tests(monkeypatch)
    with pytest.raises(RowcastError, match="failed its self-test"):
        push_bundle(mapped(tmp_path, 5), board.port)
    assert checksums(board) == before


@pytest.mark.parametrize("settings", [{"image": b"something else"}, {"rom_style": "read-only"}])
def test_a_partition_that_is_not_ours_to_write_is_left_alone(rom_board, tmp_path, settings):
    board = rom_board(**settings)
    before = board.images()["rom.img"]
    outcome = push_bundle(mapped(tmp_path, 3), board.port)
    assert (outcome["path"], outcome["weights_in_ram"]) == ("/net.rcb", True)
    assert board.images()["rom.img"] == before


def test_a_cut_cable_leaves_the_old_bundle(rom_board, tmp_path):
    board = rom_board(users_image())
    push_bundle(mapped(tmp_path, 3), board.port)
    path = mapped(tmp_path, 12)
    survives_cuts(board, lambda: push_bundle(path, board.port), "cable", "/rom/net.rcb")


def test_the_next_push_repairs_an_index_that_lost_power(rom_board, tmp_path, monkeypatch):
    board, path, switch = rom_board(users_image()), mapped(tmp_path, 3), Storage.switch

    def lose_power(storage, change):
        switch(storage, Change(steps=change.steps[:-1]))
        board.cut_power_after(0)
        switch(storage, change)

    with monkeypatch.context() as patch, pytest.raises(RowcastError, match="stopped answering"):
        patch.setattr(Storage, "switch", lose_power)
        push_bundle(path, board.port)
    board.replug()
    assert not in_rom(board)
    push_bundle(path, board.port)
    assert in_rom(board) == USERS_FILES | {"/rom/net.rcb": crc32(path.read_bytes())}


def test_deploy_maps_the_weights_if_they_fit(rom_board, tmp_path):
    board, model = rom_board(), tmp_path / "net.tflite"
    profile = replace(detect_board(board.port), weights="mapped")
    for outputs, path, notes in ((5, "/rom/net.rcb", False), (100, "/net.rcb", True)):
        model.write_bytes(large_model(outputs))
        outcome = deploy_model(model, board.port, Options(board=profile), tmp_path / "net.rcb")
        assert outcome["path"] == path
        assert any("does not fit the ROMFS" in note for note in outcome["notes"]) == notes
        self_test(board, path)


def test_a_name_loads_the_newest_copy_wherever_that_is(rom_board, tmp_path):
    board = rom_board()
    for outputs, weights, hidden in ((2, "file", 0), (3, "mapped", 0), (4, "file", 1)):
        outcome = push_bundle(large_bundle(tmp_path, outputs, weights=weights).path, board.port)
        assert bool(outcome["hidden_copy"]) == hidden
        shape = execute(board, "import rowcast\nprint(rowcast.load('net.rcb').shape())")
        assert shape == f"(1, {outputs})"


def test_detection_prefers_a_romfs_with_more_room_than_the_files(new_board):
    profile = detect_board(new_board(flash_blocks=16, rom=b"\xff" * ROM_BYTES).port)
    assert (profile.weights, profile.flash_bytes) == ("mapped", ROM_BYTES - 4096)
