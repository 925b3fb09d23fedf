"""`flash`, `push` and `run --on PORT`, through real mpremote, when things go well and badly."""

import json
from types import SimpleNamespace
from zlib import crc32

import pytest
from click.testing import CliRunner
from serial.tools import list_ports

from bundles import assert_outputs_match, build
from random_layers import conv, dense, image
from random_models import inputs_for, random_model
from rowcast_tools.cli import main
from rowcast_tools.deploy import connection as connection_module
from rowcast_tools.deploy import flash_runtime, push_bundle
from rowcast_tools.deploy.connection import connect
from rowcast_tools.deploy.firmware import firmware_of
from rowcast_tools.deploy.ports import resolve_port
from rowcast_tools.errors import RowcastError
from rowcast_tools.running.remote import run_on_port
from rowcast_tools.runtime.build import runtime_files

WALK = """
import os

def walk(folder):
    for name, kind, *_ in os.ilistdir(folder):
        path = folder + name
        if kind == 0x4000:
            yield from walk(path + "/")
        else:
            yield path, __import__("binascii").crc32(open(path, "rb").read())
"""


def checksums(board):
    with connect(board.port) as connection:
        connection.execute(WALK)
        return connection.evaluate("dict(walk('/'))")


def write(board, path, text):
    with connect(board.port) as connection:
        connection.execute(f"with open({path!r}, 'w') as file: file.write({text!r})")


def large_bundle(folder, outputs=40, name="net.rcb"):
    """About 1 KB for each output."""
    model = dense(image(16, 16, 4).reshape(1, -1), outputs).to_bytes()
    return build(folder, model, name, board="unix")


def plug_in(monkeypatch, *devices):
    ports = [SimpleNamespace(device=name, vid=1, serial_number=None) for name in devices]
    ports.append(SimpleNamespace(device="built-in UART", vid=None, serial_number=None))
    monkeypatch.setattr(list_ports, "comports", lambda: ports)


def test_flash_installs_the_runtime_and_then_only_what_differs(new_board):
    board, steps = new_board(), []
    write(board, "/main.py", "mine")
    before = checksums(board)
    outcome = flash_runtime(board.port, lambda *step: steps.append(step))
    files = runtime_files(outcome["architecture"])
    assert checksums(board) == before | {f"/lib/{name}": crc32(files[name]) for name in files}
    assert steps == sorted(steps)
    assert steps[-1] == (outcome["runtime_bytes"], outcome["runtime_bytes"])
    write(board, "/lib/rowcast/viper_start.mpy", "stale")
    assert flash_runtime(board.port)["sent_bytes"] == len(files["rowcast/viper_start.mpy"])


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


def test_push_never_replaces_a_file_that_is_no_bundle(new_board, tmp_path):
    board = new_board()
    write(board, "/main.py", "mine")
    with pytest.raises(RowcastError, match="is not a bundle"):
        push_bundle(large_bundle(tmp_path, 2, "main.py").path, board.port)
    assert checksums(board) == {"/main.py": crc32(b"mine")}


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


def test_a_port_that_never_answers(new_board, monkeypatch, capsys):
    board = new_board()
    board.tamper = lambda data: b""
    monkeypatch.setattr(connection_module, "REPLY_SECONDS", 0.2)
    with pytest.raises(RowcastError, match="does not answer"):
        flash_runtime(board.port)
    assert not capsys.readouterr().out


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


def test_the_library_is_the_first_writable_one_on_the_path():
    path = ["", ".frozen", "/rom", "/rom/lib", "/flash", "/flash/lib"]
    firmware = firmware_of(repr(("micropython", (1, 23, 0), 0x1F06, path)))
    assert (firmware.architecture, firmware.library) == ("armv7emsp", "/flash/lib")


def test_commands(new_board, tmp_path, monkeypatch):
    board, bundle = new_board(), str(build(tmp_path, random_model(0), board="unix").path)
    plug_in(monkeypatch, board.port)

    def rowcast(*arguments):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    assert "rowcast flash" in rowcast("push", bundle)
    assert "/lib/rowcast" in rowcast("flash", "--port", board.port)
    assert json.loads(rowcast("flash", "--json"))["sent_bytes"] == 0
    assert json.loads(rowcast("push", bundle, "--json"))["has_runtime"]
