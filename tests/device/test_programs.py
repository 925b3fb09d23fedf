"""`deploy --main` installs a program that starts, and always with its own bundle."""

from pathlib import Path
from zlib import crc32

import pytest

from rowcast_tools import Options, RowcastError, deploy_model, detect_board
from rowcast_tools.device.connection import connect
from rowcast_tools.device.storage import Change, Storage
from rowcast_tools.device.user_program import read_program
from support.command_line import rowcast
from support.deploying import checksums, execute, large_model, write

PROGRAM = '# café\ntext = """né\n"""\nprint(len(text))\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.tflite").write_bytes(large_model(3))


def deploy(board, data, status=0):
    Path("app.py").write_bytes(data)
    flags = ("--main", "app.py", "--yes", "--port", board.port)
    return rowcast("deploy", "net.tflite", *flags, status=status)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_program_reads_the_same_however_it_was_saved(encoding, ending):
    Path("app.py").write_bytes(("\ufeff" + PROGRAM.replace("\n", ending)).encode(encoding))
    assert read_program("app.py") == PROGRAM


def test_another_encoding_passes_only_in_comments():
    Path("app.py").write_bytes("x = 1  # café\n".encode("cp1252"))
    assert read_program("app.py").startswith("x = 1  # caf")
    for data in ("x = '# café'\n".encode("cp1252"), "x = 1".encode("utf-16-le"), large_model(1)):
        Path("app.py").write_bytes(data)
        with pytest.raises(RowcastError, match="Save the program as UTF-8"):
            read_program("app.py")


def test_a_program_with_a_bom_starts_and_is_not_run_by_the_check(new_board):
    board = new_board()
    deploy(board, (PROGRAM + "open('ran', 'w').close()").encode("utf-8-sig"))
    assert "/ran" not in checksums(board)
    assert execute(board, "import main") == "3"


@pytest.mark.parametrize(
    "mistake", ["print(1 2)", "  x = 1", "return", "match x:\n case 1: pass", "x = 'open"]
)
def test_a_program_that_does_not_compile_changes_nothing(new_board, mistake):
    board = new_board()
    write(board, "/main.py", "mine")
    source = f"x = 0\n{mistake}\n" + "x = 2\n" * 200
    assert "Line 2 of app.py does not compile" in deploy(board, source.encode(), status=1)
    assert checksums(board) == {"/main.py": crc32(b"mine")}
    assert not Path("net.rcb").exists()


def test_ctrl_c_during_the_switch_completes_it(new_board, monkeypatch):
    board, switch = new_board(), Storage.switch

    def interrupt(storage, change):
        switch(storage, Change(renames=change.renames))
        raise KeyboardInterrupt

    monkeypatch.setattr(Storage, "switch", interrupt)
    deploy(board, b"x = 1", status=1)
    found = checksums(board)
    assert found["/main.py"] == crc32(b"x = 1")
    assert found["/net.rcb"] == crc32(Path("net.rcb").read_bytes())


def pair_of(board):
    """Boots as a board does. The program prints its number, and then its bundle's."""
    boot = "try:\n exec(open('main.py').read())\nexcept SystemExit:\n pass"
    return execute(board, boot) or execute(board, boot)


@pytest.mark.parametrize(
    ("old", "new", "by_host"),
    [("mapped", "mapped", False), ("file", "mapped", True), ("file", "file", False)],
)
def test_no_cut_parts_a_program_from_its_bundle(new_board, monkeypatch, old, new, by_host):
    """The cable fails after the switch's first command, and the power at each of its writes."""
    board, switch = new_board(rom=b"\xff" * 40960), Storage.switch

    def install(number, weights):
        Path("net.tflite").write_bytes(large_model(number))
        shape = "rowcast.load('net.rcb').shape()[1]"
        Path("app.py").write_text(f"import rowcast\nprint({number}, {shape})")
        options = Options(board="unix", weights=weights)
        deploy_model("net.tflite", board.port, options, main="app.py", confirm=bool, force=True)

    def cut_cable(storage, change):
        storage.connection.require(*change.scripts)
        board.cut_power_after(None)
        pending.extend([board.images(), change])
        switch(storage, change)
        pending.append(board.writes)
        board.unplug_at = 0

    install(2, old)
    pending = []
    with monkeypatch.context() as patch, pytest.raises(RowcastError, match="answer"):
        patch.setattr(Storage, "switch", cut_cable)
        install(3, new)
    board.replug()
    assert pair_of(board) == "3 3"
    staged, change, writes = pending
    assert writes > 1
    board.replug(staged)
    assert pair_of(board) == "2 2"
    for point in range(writes):
        board.replug(staged)
        board.cut_power_after(point)
        with pytest.raises(RowcastError, match="answer"), connect(board.port) as connection:
            Storage(connection).switch(change)
        board.replug()
        if by_host:
            detect_board(board.port)
        pair = execute(board, "import main") if by_host else pair_of(board)
        assert pair in ("2 2", "3 3"), point
