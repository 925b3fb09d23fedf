"""What the deployment tests share."""

from ast import literal_eval
from dataclasses import replace
from types import SimpleNamespace

from serial.tools import list_ports

from rowcast_tools.compiler import pipeline as compiler
from rowcast_tools.device import runtime_update
from rowcast_tools.device.connection import connect
from support.bundles import build
from support.random_layers import dense, image

# Each file gets a line of its own: a cut can leave too many for the board to hold them all.
_LIST_FILES = """
import os
from binascii import crc32

def walk(folder):
    for name, kind, *_ in os.ilistdir(folder):
        path = folder + name
        if kind == 0x4000:
            yield from walk(path + "/")
        else:
            with open(path, "rb") as file:
                checksum = 0
                while data := file.read(4096):
                    checksum = crc32(data, checksum)
            yield path, checksum

for found in walk("/"):
    print(found)
"""


def checksums(board):
    with connect(board.port) as connection:
        return dict(map(literal_eval, connection.execute(_LIST_FILES).splitlines()))


def write(board, path, text):
    with connect(board.port) as connection:
        connection.execute(f"with open({path!r}, 'w') as file: file.write({text!r})")


def execute(board, source):
    with connect(board.port) as connection:
        return connection.execute(source).strip()


def self_test(board, path="/net.rcb"):
    """Raises unless that bundle runs exactly, under whichever runtime the board has."""
    execute(board, f"from rowcast.selftest import check\ncheck({path!a})")


def large_model(outputs):
    """Returns a model with about 1 KB of weights for each output."""
    return dense(image(16, 16, 4).reshape(1, -1), outputs).to_bytes()


def large_bundle(folder, outputs=40, name="net.rcb", **options):
    return build(folder, large_model(outputs), name, **{"board": "unix"} | options)


def spoil_self_tests(monkeypatch):
    """Later bundles get a wrong checksum."""
    attach = compiler.attach_self_test

    def spoiled(program):
        program = attach(program)
        return replace(program, self_test=program.self_test | {"checksums": [0]})

    monkeypatch.setattr(compiler, "attach_self_test", spoiled)


def release_runtime(monkeypatch, **modules):
    """Makes the host another version, whose runtime has these modules' .mpy files changed."""
    built = runtime_update.runtime_files
    changed = {f"rowcast/{name}.mpy": data for name, data in modules.items()}
    monkeypatch.setattr(runtime_update, "digest", lambda: "another")
    monkeypatch.setattr(runtime_update, "runtime_files", lambda *target: built(*target) | changed)


def plug_in(monkeypatch, *devices):
    ports = [SimpleNamespace(device=name, vid=1, serial_number=None) for name in devices]
    ports.append(SimpleNamespace(device="built-in UART", vid=None, serial_number=None))
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
