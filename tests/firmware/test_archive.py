"""Most of the runtime is installed as one file, and its modules import as if each had its own."""

import re

import pytest

from rowcast_tools.codegen.board_package.build import MODULES, module_source, runtime_files
from rowcast_tools.device import flash_runtime
from rowcast_tools.device.connection import connect
from rowcast_tools.device.romfs import _MAGIC, _number, _record
from support.cameras import on_micropython

PROGRAM = """
import os, sys, rowcast

folders, path = os.listdir("/"), rowcast.__path__
from rowcast.landmarks import landmarks
import rowcast.classes
assert rowcast.classes is sys.modules["rowcast.classes"] and rowcast.classes.top_k
assert rowcast.module("viper_start").run and rowcast.module("history").History
try:
    rowcast.module("absent")
except ImportError as error:
    print(error)
assert (os.listdir("/"), rowcast.__path__) == (folders, path)
assert "rowcast.archive" not in sys.modules
"""


def test_an_import_leaves_nothing_behind(tmp_path):
    assert on_micropython(tmp_path, PROGRAM) == "no module named 'rowcast.absent'\n"


def test_it_imports_from_romfs(tmp_path):
    def entry(kind, name, inside):
        return _record(kind, _number(len(name)) + name.encode() + inside)

    files = runtime_files("x64").items()
    folder = b"".join(entry(5, name[8:], _record(2, data)) for name, data in files)
    records = entry(4, "rowcast", folder)
    (tmp_path / "rom").write_bytes(_MAGIC + _number(len(records)) + records)
    mounting = "import sys, vfs\nvfs.mount(vfs.VfsRom(open('rom', 'rb').read()), '/rom')\n"
    program = f"{mounting}sys.path.insert(0, '/rom'){PROGRAM}print(path)"
    assert on_micropython(tmp_path, program).endswith("/rom/rowcast\n")


@pytest.mark.parametrize("used", [(), MODULES])
def test_every_import_statement_finds_a_file(used):
    files = runtime_files("x64", MODULES, used)
    sources = "\n".join(
        module_source(name, True)
        for name in MODULES
        if "sequencer" not in name and not name.startswith("viper_")
    )
    names = {
        *re.findall(r"from \.(\w+) import", sources),
        *re.findall(r"from \. import (\w+)", sources),
    }
    assert "answers" in names
    assert [name for name in names & set(MODULES) if f"rowcast/{name}.mpy" not in files] == []


def test_an_import_that_runs_out_of_memory_can_be_tried_again(new_board):
    board = new_board()
    flash_runtime(board.port)
    with connect(board.port) as connection:
        printed = connection.execute("""
import gc, os, rowcast
failures, ballast = 0, None
try:
    while True:
        ballast = [ballast, bytes(300)]
except MemoryError:
    pass
while True:
    ballast = ballast[0]
    try:
        from rowcast.heat_maps import centroids
        break
    except MemoryError:
        failures += 1
print(failures > 5, rowcast.__path__, os.listdir("/"))
""")
    assert printed.strip() == "True /lib/rowcast ['lib']"
