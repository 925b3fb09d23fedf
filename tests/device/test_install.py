"""`flash`, `push` and `run --on PORT`, through real mpremote, when things go well and badly."""

import os
import random
import select
import time
from zlib import crc32

import pytest
import serial

from rowcast_tools.commands.running.remote import run_on_port, run_on_unix_port
from rowcast_tools.device import connection as connection_module
from rowcast_tools.device import detect_board, flash_runtime, ports, push_bundle, verify_bundle
from rowcast_tools.device.connection import connect
from rowcast_tools.device.detection import core_of, refuse_foreign
from rowcast_tools.device.micropython_version import firmware_of
from rowcast_tools.device.ports import resolve_port
from rowcast_tools.device.runtime_update import stamped_runtime
from rowcast_tools.device.storage import Storage
from rowcast_tools.errors import RowcastError
from support.bundles import assert_outputs_match, build
from support.deploying import (
    checksums,
    execute,
    large_bundle,
    plug_in,
    release_runtime,
    self_test,
    spoil_self_tests,
    write,
)
from support.random_layers import conv, image
from support.random_models import inputs_for


def test_flash_installs_the_runtime_and_then_only_what_differs(new_board):
    board, steps = new_board(), []
    write(board, "/main.py", "mine")
    before = checksums(board)
    outcome = flash_runtime(board.port, lambda *step: steps.append(step))
    files = stamped_runtime(outcome["architecture"])
    assert checksums(board) == before | {f"/lib/{name}": crc32(files[name]) for name in files}
    assert steps == sorted(steps)
    assert steps[-1] == (outcome["runtime_bytes"], outcome["runtime_bytes"])
    write(board, "/lib/rowcast/linking.mpy", "stale")
    write(board, "/lib/rowcast/viper_start.mpy", "stale, and would hide the archive's")
    write(board, "/lib/rowcast/dropped.mpy", "from an older version")
    write(board, "/lib/rowcast/stamp.py", files["rowcast/stamp.py"].decode()[:-1] + " dropped\n")
    mine = {f"/lib/rowcast/{name}": crc32(b"mine") for name in ("notes.txt", "mine.mpy")}
    for path in mine:
        write(board, path, "mine")
    expected = before | {f"/lib/{name}": crc32(files[name]) for name in files}
    differing = len(files["rowcast/linking.mpy"] + files["rowcast/stamp.py"])
    assert 0 < flash_runtime(board.port)["sent_bytes"] - differing < 400
    assert checksums(board) == expected | mine
    assert flash_runtime(board.port)["sent_bytes"] == 0


def test_flash_reports_a_file_that_hides_the_runtime(new_board):
    board = new_board()
    write(board, "/rowcast.py", "")
    with pytest.raises(RowcastError, match=r"finds rowcast\.py first"):
        flash_runtime(board.port)


def test_push_replaces_an_older_bundle(new_board, tmp_path):
    board = new_board()
    for outputs in (40, 30):
        bundle = large_bundle(tmp_path, outputs, 'it\'s "né" 1.rcb')
        path = push_bundle(bundle.path, board.port)["path"]
        assert checksums(board) == {path: crc32(bundle.path.read_bytes())}


@pytest.mark.parametrize("weights", ["file", "mapped"])
@pytest.mark.parametrize("name", ["main.py", "notes.rcb"])
def test_push_never_replaces_a_file_that_is_no_bundle(new_board, tmp_path, name, weights):
    board = new_board(rom=b"\xff" * 40960)
    write(board, name, "mine")
    with pytest.raises(RowcastError, match="is not a bundle"):
        push_bundle(large_bundle(tmp_path, 2, name, weights=weights).path, board.port)
    assert checksums(board) == {f"/{name}": crc32(b"mine")}


def test_flash_keeps_a_users_module_whose_name_a_new_runtime_wants(new_board, monkeypatch):
    board = new_board()
    flash_runtime(board.port)
    write(board, "/lib/rowcast/extra.mpy", "mine")
    before = checksums(board)
    release_runtime(monkeypatch, extra=b"ours")
    with pytest.raises(RowcastError, match=r"extra\.mpy has the name of a new part"):
        flash_runtime(board.port)
    assert checksums(board) == before


def test_with_an_sd_card_the_runtime_goes_beside_the_bundles(new_board, tmp_path):
    board = new_board(flash_blocks=16, card_blocks=352)
    assert flash_runtime(board.port)["path"] == "/sdcard/lib/rowcast"
    outcome = push_bundle(large_bundle(tmp_path, 3).path, board.port)
    assert (outcome["path"], outcome["self_tested"]) == ("/sdcard/net.rcb", True)


@pytest.mark.parametrize(("flash_blocks", "card_blocks"), [(16, 352), (352, 4)])
def test_a_runtime_in_flash_stays_there_and_flash_is_measured(new_board, flash_blocks, card_blocks):
    board = new_board(flash_blocks=flash_blocks, card_blocks=card_blocks)
    execute(board, "import os\nos.mkdir('/flash/lib')\nos.mkdir('/flash/lib/rowcast')")
    if flash_blocks > card_blocks:
        assert flash_runtime(board.port)["path"] == "/flash/lib/rowcast"
        return
    with pytest.raises(RowcastError, match=r"has [\d,]+ free in /flash/lib\."):
        flash_runtime(board.port)
    assert not checksums(board)


def test_push_checks_the_bundle_before_it_looks_for_a_board(tmp_path, monkeypatch):
    plug_in(monkeypatch)
    path = large_bundle(tmp_path, 2).path
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(RowcastError, match="damaged"):
        push_bundle(path)


@pytest.fixture
def stocked(new_board, tmp_path):
    """A board with 128 KB of flash and a bundle, all of which must outlast the test."""
    board = new_board(flash_blocks=32)
    push_bundle(large_bundle(tmp_path, 30).path, board.port)
    before = checksums(board)
    yield board
    assert checksums(board) == before


def test_a_bundle_that_does_not_fit_is_refused_before_any_is_sent(stocked, tmp_path):
    steps = []
    with pytest.raises(RowcastError, match=r"needs [\d,]+ bytes of flash, and the board has"):
        push_bundle(large_bundle(tmp_path, 100).path, stocked.port, lambda *step: steps.append(1))
    assert not steps


def test_damage_on_the_way_keeps_the_old_bundle(stocked, tmp_path):
    def damage(done, total):
        stocked.tamper = bytes.swapcase if done < total / 2 else bytes

    # Long enough for the damage to stop while chunks are still being sent.
    with pytest.raises(RowcastError, match="damaged on its way"):
        push_bundle(large_bundle(tmp_path, 60).path, stocked.port, damage)


def test_an_interrupted_push_keeps_the_old_bundle(stocked, tmp_path):
    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        push_bundle(large_bundle(tmp_path).path, stocked.port, interrupt)


def test_what_a_broken_transfer_left_is_removed(stocked, tmp_path):
    write(stocked, "/.rowcast-7.partial", "left over")
    assert push_bundle(large_bundle(tmp_path, 30).path, stocked.port)["sent_bytes"] == 0


def test_run_needs_the_runtime(stocked, tmp_path):
    with pytest.raises(RowcastError, match="rowcast flash"):
        list(run_on_port(large_bundle(tmp_path), [], stocked.port))


def test_a_frame_larger_than_the_heap_runs_as_a_stream(new_board, tmp_path):
    board = new_board(heap_bytes=100_000)
    flash_runtime(board.port)
    model = conv(image(401, 90, 3), 2, stride=3, padding="VALID").mean(1, 2).to_bytes()
    bundle = build(tmp_path, model, board="unix", ram="min", source="stream")
    assert bundle.manifest["frame_bytes"] > 100_000
    assert_outputs_match(bundle, model, inputs_for(model)[:2], run_on_port, port=board.port)


def test_a_failed_run_reports_the_boards_error_and_leaves_nothing(new_board, tmp_path):
    board = new_board()
    flash_runtime(board.port)
    before = checksums(board)
    with pytest.raises(RowcastError, match=r"^On the board: a frame must be"):
        list(run_on_port(large_bundle(tmp_path), [bytes(3)], board.port))
    assert checksums(board) == before


def test_a_busy_port(new_board):
    board = new_board()
    with connect(board.port), pytest.raises(RowcastError, match="is busy"):
        flash_runtime(board.port)


def test_a_port_without_permission(tmp_path, monkeypatch):
    (tmp_path / "tty").touch()
    monkeypatch.setattr(ports.os, "access", lambda *arguments: False)
    with pytest.raises(RowcastError, match=r"no permission.*Join the group"):
        flash_runtime(str(tmp_path / "tty"))


def test_a_running_program_is_stopped(new_board):
    board = new_board()
    os.write(board._far, b"while True: pass\r\r")
    assert detect_board(board.port).core


@pytest.mark.parametrize("transport", ["mpremote", "ampy"])
def test_a_program_that_ignores_ctrl_c(new_board, monkeypatch, transport):
    board = new_board()
    os.write(board._far, b"import time\rwhile True: print('frame'); time.sleep(0.02)\r\r")
    board.tamper = lambda data: data.replace(b"\x03", b"")
    monkeypatch.setattr(connection_module, "REPLY_SECONDS", 0.3)
    with pytest.raises(RowcastError, match="A program is running"):
        flash_runtime(board.port, transport=transport)


def test_a_board_still_waiting_for_a_cut_transfer_answers_at_once(new_board):
    board = new_board()

    def swallow_one_request(data):
        if b"\x01" in data:
            os.write(board._near, b"\x04KeyboardInterrupt: \r\n\x04>")
            board.tamper = bytes
        return data.replace(b"\x01", b"")

    board.tamper = swallow_one_request
    assert detect_board(board.port).core


def test_a_port_that_never_answers(new_board, monkeypatch, capsys):
    board = new_board()
    board.tamper = lambda data: b""
    assert select.select([board._far], [], [], 10)[0]  # the banner, which is all that it says
    time.sleep(0.1)
    monkeypatch.setattr(connection_module, "REPLY_SECONDS", 0.2)
    with pytest.raises(RowcastError, match="does not answer"):
        flash_runtime(board.port)
    assert not capsys.readouterr().out


def test_a_board_that_dtr_and_rts_hold_in_reset_is_released(new_board, monkeypatch):
    board, dropped = new_board(), []
    board.tamper = lambda data: data if len(dropped) == 2 else b""
    assert select.select([board._far], [], [], 10)[0]
    time.sleep(0.1)
    for line in ("dtr", "rts"):

        def update(port, line=line):
            if not getattr(port, line) and line not in dropped:
                dropped.append(line)
                monkeypatch.setattr(connection_module, "REPLY_SECONDS", 10)

        monkeypatch.setattr(serial.Serial, f"_update_{line}_state", update)
    monkeypatch.setattr(connection_module, "REPLY_SECONDS", 0.2)
    monkeypatch.setattr(connection_module, "_BOOT_SECONDS", 0)
    with connect(board.port) as connection:
        assert connection.evaluate("6 * 7") == 42
        assert dropped == ["dtr", "rts"]


def test_a_file_is_sent_compressed_where_that_is_shorter(new_board):
    board, data = new_board(), random.Random(0).randbytes(20_000) + bytes(80_000)
    with connect(board.port) as connection:
        storage, before = Storage(connection), board.received
        with storage.temporary(data) as path:
            assert storage.holds(path, data)
            assert 20_000 < board.received - before < 40_000


@pytest.mark.parametrize("name", [None, "auto", "id:1234", "list", "nothing://here"])
def test_no_board(monkeypatch, name):
    plug_in(monkeypatch)
    with pytest.raises(RowcastError, match=r"[Nn]o board"):
        flash_runtime(name)


def test_the_default_port_is_the_only_board(monkeypatch):
    plug_in(monkeypatch, "first")
    assert resolve_port(None) == "first"
    plug_in(monkeypatch, "first", "second")
    with pytest.raises(RowcastError, match="several boards: first, second"):
        resolve_port(None)


def test_shortcuts():
    resolved = [resolve_port(name) for name in ("a0", "u1", "c3", "COM12", "ls")]
    assert resolved == ["/dev/ttyACM0", "/dev/ttyUSB1", "COM3", "COM12", "ls"]


@pytest.mark.parametrize(
    ("name", "version", "mpy", "message"),
    [
        ("micropython", (1, 18, 0), 0, "too old"),
        ("micropython", (1, 22, 2), 0x1206, "too old"),
        ("micropython", (1, 29, 0), 0x0306, "cannot load viper"),
        ("micropython", (2, 0, 0), 0x1007, "Upgrade rowcast"),
        ("circuitpython", (9, 2, 1), 0x0306, "runs circuitpython"),
    ],
)
def test_unsuitable_firmware(name, version, mpy, message):
    with pytest.raises(RowcastError, match=message):
        firmware_of(repr((name, version, mpy, ["/lib"])))


def test_the_libraries_are_the_writable_ones_on_the_path():
    path = ["", ".frozen", "/rom", "/rom/lib", "/flash", "/flash/lib"]
    firmware = firmware_of(repr(("micropython", (1, 23, 0), 0x1F06, path)))
    assert (firmware.architecture, firmware.libraries) == ("armv7emsp", ["/flash/lib"])


@pytest.mark.parametrize(
    ("architecture", "cpuid", "isar3", "core"),
    [
        ("armv6m", 0x410FC241, 0x01111131, "cortex-m0plus"),
        ("armv7em", 0x412FC231, 0x01111110, "cortex-m3"),
        ("armv7em", 0, 0, "cortex-m3"),
        ("armv7emsp", 0x410FC241, 0x01111131, "cortex-m4"),
        ("armv7emdp", 0x411FC272, 0x01111131, "cortex-m7"),
        ("armv7emsp", 0x411FD210, 0x01111131, "cortex-m33"),
        ("armv7emsp", 0x411FD210, 0x01111110, "cortex-m3"),
        ("xtensawin", 0, 0, "xtensa"),
        ("xtensa", 0, 0, "lx106"),
        ("rv32imc", 0, 0, "rv32imc"),
    ],
)
def test_only_a_core_with_dsp_is_given_its_name(architecture, cpuid, isar3, core):
    assert core_of(architecture, cpuid, isar3) == core


def test_detection_reads_the_free_heap_and_flash(new_board):
    board = detect_board(new_board(flash_blocks=40, heap_bytes=200_000).port)
    assert 180_000 < board.heap_bytes < 200_000
    assert (board.flash_bytes, board.weights) == (38 * 4096, "file")


def test_machine_code_for_another_cpu_is_refused_early(stocked, tmp_path, micropython_on_path):
    bundle = large_bundle(tmp_path, 2, board="pyboard")
    refuse_foreign(bundle, "cortex-m7")
    for attempt in (
        lambda: refuse_foreign(bundle, "cortex-m3"),
        lambda: push_bundle(bundle.path, stocked.port),
        lambda: list(run_on_port(bundle, [], stocked.port)),
        lambda: list(run_on_unix_port(bundle, [])),
    ):
        with pytest.raises(RowcastError, match=r"code for cortex-m4.*--kernels viper"):
            attempt()


@pytest.fixture
def working(new_board, tmp_path):
    """A board with the runtime and a bundle."""
    board = new_board()
    flash_runtime(board.port)
    assert push_bundle(large_bundle(tmp_path, 3).path, board.port)["self_tested"]
    return board


def test_verify_uses_the_boards_copy_or_a_temporary_one(working, tmp_path):
    before = checksums(working)
    assert verify_bundle(large_bundle(tmp_path, 3).path, working.port)["path"] == "/net.rcb"
    assert verify_bundle(large_bundle(tmp_path, 4).path, working.port)["path"] is None
    assert checksums(working) == before


def test_a_failed_self_test_keeps_the_old_bundle(working, tmp_path, monkeypatch):
    before = checksums(working)
    spoil_self_tests(monkeypatch)
    path = large_bundle(tmp_path, 4).path
    for command in (push_bundle, verify_bundle):
        with pytest.raises(RowcastError, match="self-test failed at output 0"):
            command(path, working.port)
        assert checksums(working) == before
    assert not push_bundle(path, working.port, force=True)["self_tested"]
    assert checksums(working)["/net.rcb"] == crc32(path.read_bytes())


def test_a_board_that_dies_in_the_self_test_keeps_the_old_bundle(working, tmp_path):
    before = checksums(working)

    def die_at_the_test(data):
        if b"rowcast.selftest" in data:
            working.unplug_at = 0
        return data

    working.tamper = die_at_the_test
    with pytest.raises(RowcastError, match=r"running a self-test.*--kernels viper"):
        push_bundle(large_bundle(tmp_path, 4).path, working.port)
    working.tamper = bytes
    working.replug()
    assert before.items() <= checksums(working).items()


def test_a_stale_runtime_is_noticed(working, tmp_path, monkeypatch):
    bundle = large_bundle(tmp_path, 3)
    release_runtime(monkeypatch)
    message = "runtime from another version.*rowcast flash"
    with pytest.raises(RowcastError, match=message):
        push_bundle(bundle.path, working.port)
    with pytest.raises(RowcastError, match=message):
        list(run_on_port(bundle, [], working.port))
    flash_runtime(working.port)
    assert verify_bundle(bundle.path, working.port)["passed"]


def test_a_runtime_that_breaks_the_old_network_is_not_installed(working, monkeypatch):
    before = checksums(working)
    release_runtime(monkeypatch, viper_advance=b"broken")
    with pytest.raises(RowcastError, match=r"/net\.rcb would stop working"):
        flash_runtime(working.port)
    assert checksums(working) == before
    self_test(working)
    assert flash_runtime(working.port, force=True)["sent_bytes"]


def test_a_runtime_that_does_not_fit_beside_the_old_is_refused(new_board, monkeypatch):
    working = new_board()
    flash_runtime(working.port)
    execute(
        working,
        "import os\nfile = open('big', 'wb')\n"
        "while os.statvfs('/')[4] > 6: file.write(bytes(8192))\nfile.close()",
    )
    before = checksums(working)
    release_runtime(monkeypatch)
    with pytest.raises(RowcastError, match="bytes of flash"):
        flash_runtime(working.port)
    assert checksums(working) == before


def test_a_disk_that_fills_after_the_check_keeps_the_old_bundle(stocked, tmp_path, monkeypatch):
    monkeypatch.setattr(Storage, "check_space", lambda *arguments: None)
    with pytest.raises(RowcastError, match="filesystem is full"):
        push_bundle(large_bundle(tmp_path, 120).path, stocked.port)
