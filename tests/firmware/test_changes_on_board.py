"""What may change under a loaded network, on a board: `--device PORT`, or else the unix port."""

import pytest

from support.bench import LEAVE, assert_refused
from support.cameras import mirror
from support.changes import EXPECTED, IN_USE, MODEL, TENSOR, jpeg, with_one_weight_changed
from support.oracle import Oracle
from support.random_layers import conv, dense, image
from support.random_models import inputs_for

WIDE = dense(image(1, 1, 120), 100).to_bytes()

# A small filesystem in RAM at /disk, with a copy of the bundle loaded from it.
DISK = """
import os, rowcast, vfs

class Blocks:
    def __init__(self, size):
        self.size, self.data = size, memoryview(bytearray(72 * 1024))
    def readblocks(self, block, buffer, offset=0):
        start = block * self.size + offset
        buffer[:] = self.data[start : start + len(buffer)]
    def writeblocks(self, block, buffer, offset=0):
        start = block * self.size + offset
        self.data[start : start + len(buffer)] = buffer
    def ioctl(self, request, argument):
        return {4: len(self.data) // self.size, 5: self.size}.get(request, 0)

def write(name, data, mode="wb"):
    with open("/disk/" + name, mode) as file:
        file.write(data)

def prepare(kind, block_bytes):
    global net, whole
    blocks = Blocks(block_bytes)
    kind.mkfs(blocks)
    vfs.mount(kind(blocks), "/disk")
    whole = open(path, "rb").read()
    write("net.rcb", whole)
    net = rowcast.load("/disk/net.rcb")

def outcome():
    try:
        net.run(frame)
        return tuple(net.raw())
    except rowcast.Error as error:
        return str(error)

def outcomes_while_logging():
    found = {outcome()}
    write("new.rcb", whole)
    os.rename("/disk/new.rcb", "/disk/net.rcb")
    for number in range(24):
        write("log%d" % (number % 5), bytes(range(number, number + 100)) * 30)
        found.add(outcome())
    return found
"""
CHANGED = "the bundle changed while in use: load it again"

INTRUDER = """
refused = []

def intrude(*arguments):
    for network in (net, other):
        try:
            network.run(blank)
        except rowcast.Error as error:
            refused.append(str(error)[:19])
"""

THREAD = """
import _thread, time

def meanwhile(index, y, row):
    if y == 3:
        _thread.start_new_thread(intrude, ())
        began = time.ticks_ms()
        while len(refused) < 2 and time.ticks_diff(time.ticks_ms(), began) < 5000:
            pass
"""

# A Timer's callback is scheduled in this way.
SCHEDULED = """
import micropython

def meanwhile(index, y, row):
    if y == 3:
        micropython.schedule(intrude, None)
"""

DIRECT = """
def meanwhile(index, y, row):
    if y == 3:
        intrude()
"""


def on_disk(connection, filesystem, block_bytes):
    connection.execute(f"{DISK}frame = {inputs_for(WIDE)[0].tobytes()!r}")
    if not connection.evaluate(f"hasattr(vfs, {filesystem!r})"):
        pytest.skip(f"this firmware has no {filesystem}")
    connection.execute(f"prepare(vfs.{filesystem}, {block_bytes})")
    return tuple(Oracle(WIDE).run(inputs_for(WIDE)[0]).outputs[0].ravel().tolist())


@pytest.mark.parametrize(
    ("filesystem", "block_bytes"), [("VfsLfs2", 4096), ("VfsLfs2", 512), ("VfsFat", 512)]
)
def test_a_bundle_that_is_renamed_over_gives_its_own_outputs_or_an_error(
    bench, filesystem, block_bytes
):
    with bench.holding(bench.build(WIDE, weights="file").path.read_bytes()) as connection:
        expected = on_disk(connection, filesystem, block_bytes)
        found = connection.evaluate("list(outcomes_while_logging())", seconds=300)
        assert set(found) == {expected, CHANGED}


def test_a_bundle_that_is_rewritten_in_place_with_one_new_weight_is_noticed(bench):
    whole = bench.build(WIDE, weights="file").path.read_bytes()
    with bench.holding(whole) as connection:
        expected = on_disk(connection, "VfsFat", 512)
        assert connection.evaluate("outcome()") == expected
        # As source, the whole bundle would not fit in an ESP32's heap beside the disk.
        changed = with_one_weight_changed(whole, 5001)
        changes = [(at, byte) for at, byte in enumerate(changed) if byte != whole[at]]
        connection.execute(
            f"whole = bytearray(whole)\nfor at, byte in {changes}:\n    whole[at] = byte\n"
            "write('net.rcb', whole, 'r+b')"
        )
        assert connection.evaluate("outcome()") == CHANGED


@pytest.mark.parametrize("way", [DIRECT, SCHEDULED, THREAD], ids=["on_row", "timer", "thread"])
def test_a_second_run_is_refused_and_the_first_is_unharmed(bench, way):
    if way is THREAD and bench.architecture == "armv6m":
        pytest.skip("after a thread and a soft reset, an emulated Pico hangs on writing flash")
    bundle = bench.build(MODEL, by_rows=["1"])
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(
            f"import rowcast\narena = bytearray({bundle.report['arena_bytes']})\n"
            "net, other = rowcast.load(path, arena), rowcast.load(path, memoryview(arena))\n"
            f"blank = bytes(80)\n{INTRUDER}{way}\n"
            f"net.on_row = meanwhile\nnet.run({TENSOR.tobytes()!r})"
        )
        assert connection.evaluate("refused") == [IN_USE] * 2
        assert connection.evaluate("list(net.raw())") == EXPECTED


def test_firmware_without_threads_refuses_a_second_run_too(bench):
    bundle = bench.build(MODEL, by_rows=["1"])
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(
            f"import rowcast\narena = bytearray({bundle.report['arena_bytes']})\n"
            "def lacking(name, *rest):\n"
            "    return __import__('absent' if name in ('_thread', 'uctypes') else name, *rest)\n"
            "def load():\n"
            "    import rowcast.opening, rowcast.lending\n"
            "    rowcast.opening.__import__ = rowcast.lending.__import__ = lacking\n"
            "    return rowcast.load(path, arena)\n"
            "net, other = load(), load()\n"
            f"blank = bytes(80)\n{INTRUDER}{DIRECT}\n"
            f"net.on_row = meanwhile\nnet.run({TENSOR.tobytes()!r})"
        )
        assert connection.evaluate("(hasattr(rowcast, 'unthreaded'), refused)") == (
            True,
            [IN_USE] * 2,
        )
        assert connection.evaluate("list(net.raw())") == EXPECTED


@pytest.mark.parametrize(
    "resize",
    ["grow()", "net.on_row = grow", "net.start(frame) or grow() or net.step()"],
    ids=["between frames", "in on_row", "between steps"],
)
def test_an_arena_that_was_resized_is_never_used(bench, resize):
    bundle = bench.build(MODEL, by_rows=["1"])
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(
            f"import rowcast\narena = bytearray({bundle.report['arena_bytes']})\n"
            f"net, frame = rowcast.load(path, arena), {TENSOR.tobytes()!r}\n"
            "grow = lambda *arguments: arena.extend(bytes(5000))"
        )
        assert_refused(connection, f"{resize}\nnet.run(frame)", "has been resized")
        assert_refused(connection, "net.run(frame)", "has been resized")
        connection.execute("net.close()\nnet = rowcast.load(path, arena)\nnet.run(frame)")
        assert connection.evaluate("list(net.raw())") == EXPECTED


def test_a_warps_store_that_was_resized_is_never_used(bench):
    options = {"camera": "gray:40x30", "warp": True, "source": "stream", "warp_rows": 3}
    with bench.loaded(bench.build(mirror((8, 8, 1)), **options)) as connection:
        connection.execute(
            "store = bytearray(1200)\nnet.warp.use_store(store)\nstore.extend(store[:])"
        )
        assert_refused(connection, "net.run(bytes(1200))", "has been resized")
        connection.execute("import io\nnet.warp.use_store(store)\nnet.run(io.BytesIO(bytes(1200)))")
        assert_refused(connection, "net.run(io.BytesIO(bytes(2400)))", "holds 2 frames")


def test_a_jpeg_is_refused(bench):
    with bench.loaded(bench.build(MODEL, source="stream")) as connection:
        connection.execute(f"import io\ndata = {jpeg()!r}")
        for frame in ("data", "data[:80]", "io.BytesIO(data)"):
            assert_refused(connection, f"net.run({frame})", "is a JPEG")


@pytest.mark.parametrize(("call", "room"), [("output", 32768), ("raw", 8192), ("top", 512)])
def test_reading_an_output_takes_no_more_than_its_result(bench, call, room):
    with bench.loaded(bench.build(conv(image(32, 32, 1), 8).to_bytes())) as connection:
        connection.execute(
            f"{LEAVE}net.run(bytes(1024))\n"
            "import rowcast.copies\n"  # The first call would import it.
            "def read():\n"
            f"    room = bytearray({room + 64})\n"
            "    leave(3000)\n"
            "    room = None\n"
            f"    count = len(net.{call}())\n"
            "    ballast.clear()\n"
            "    return count"
        )
        assert connection.evaluate("read()", seconds=600) == (2 if call == "top" else 8192)


def test_lasting_state_survives_another_network_and_allocates_nothing(bench):
    bundle = bench.build(mirror((4, 4, 1)), camera="gray:4x4", contrast="auto")
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(
            f"import micropython, rowcast\narena = bytearray({bundle.report['arena_bytes']})\n"
            "net, other = rowcast.load(path, arena), rowcast.load(path, arena)\n"
            "def take_turns(dark, light):\n"
            "    micropython.heap_lock()\n"
            "    try:\n"
            "        net.run(dark); other.run(light); net.run(dark)\n"
            "    finally:\n"
            "        micropython.heap_unlock()\n"
            "take_turns(bytes([20, 71] * 8), bytes([150, 201] * 8))"
        )
        assert connection.evaluate("list(net.raw())") == [-128, 127] * 8
