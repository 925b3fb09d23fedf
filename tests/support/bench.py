"""Puts bundles on the board under test, and runs code there."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from rowcast_tools.device import push_bundle
from rowcast_tools.device.connection import connect
from rowcast_tools.device.detection import core_at
from rowcast_tools.device.scripts import call
from rowcast_tools.device.storage import Storage
from rowcast_tools.errors import RowcastError
from rowcast_tools.targets.boards import load_board
from support.bundles import build

NAME = "rowcast test's ñet.rcb"

# On the board, `leave(free)` fills the heap until only that many bytes are free.
LEAVE = """
import gc
ballast = [None] * 48

def leave(free):
    for place in range(len(ballast)):
        gc.collect()
        size = gc.mem_free() - free
        while size > 256 and not ballast[place]:
            try:
                ballast[place] = bytearray(size)
            except MemoryError:
                size -= size // 8
        if not ballast[place]:
            return
"""

HEAP_IN_USE = "gc.collect() and 0 or gc.mem_alloc()"


class Bench:
    """Compiles for the board under test, and puts files on it for the length of a test."""

    def __init__(self, port, folder):
        self.port, self.folder = port, folder
        with connect(port) as connection:
            self.architecture = connection.firmware.architecture
            self.profile = replace(load_board("pico"), core=core_at(connection))

    def build(self, model, **options):
        return build(self.folder, model, NAME, board=self.profile, **options)

    @contextmanager
    def holding(self, data):
        """Yields a connection to the freshly reset board, where the file `path` holds `data`."""
        with connect(self.port) as connection, Storage(connection).temporary(data) as path:
            connection.reset()
            connection.execute(f"path = {path!a}")
            yield connection

    @contextmanager
    def loaded(self, bundle):
        with self.holding(bundle.path.read_bytes()) as connection:
            connection.execute("import rowcast\nnet = rowcast.load(path)")
            yield connection

    @contextmanager
    def pushed(self, bundle):
        outcome = push_bundle(bundle.path, self.port)
        try:
            yield outcome
        finally:
            with connect(self.port) as connection:
                connection.execute(f"import os\n{call('os.remove', outcome['path'])}")

    def take_executable_ram(self, connection):
        """Call it before filling the heap, which on an ESP32 grows over all that RAM for good.

        It returns how much of the heap the runtime has taken in doing so.
        """
        if self.architecture != "xtensawin":
            return 0
        connection.execute("import gc")
        before = connection.evaluate(HEAP_IN_USE)
        # It is a command of its own, since the stack still holds the arena's address just after.
        connection.execute("__import__('rowcast').load(path).close()", seconds=600)
        return connection.evaluate(HEAP_IN_USE) - before

    def files(self):
        with connect(self.port) as connection:
            return sorted(connection.evaluate("__import__('os').listdir()"))


def assert_refused(connection, source, message):
    """Checks that `source` raises rowcast.Error. No other error gets this prefix."""
    with pytest.raises(RowcastError, match=f"^On the board: .*{message}"):
        connection.execute(f"import rowcast\n{source}")
