"""The runtime on a board: `--device PORT`, or else the unix port behind a pty.

These tests flash the runtime, and remove every other file that they write.
"""

import re

import pytest

from rowcast_tools.commands.running.remote import run_on_port
from rowcast_tools.device import push_bundle
from rowcast_tools.device.connection import connect
from rowcast_tools.device.scripts import call
from support import corpus
from support.bench import LEAVE, NAME, assert_refused
from support.bundles import assert_outputs_match
from support.oracle import Oracle
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for, random_model

# readinto() gives at most `most` bytes, and nothing every other time if `stalls`.
STREAM = """
class Stream:
    def __init__(self, data, most, stalls):
        self.data, self.most, self.stalls = data, most, stalls
        self.position, self.stalled = 0, False

    def readinto(self, target):
        self.stalled = self.stalls and not self.stalled
        if self.stalled:
            return None
        count = min(len(target), self.most, len(self.data) - self.position)
        for index in range(count):
            target[index] = self.data[self.position + index]
        self.position += count
        return count
"""

LOCKED = """
import io, micropython
from array import array

def run_locked(frame):
    net.run(bytes(net.frame_bytes))
    micropython.heap_lock()
    try:
        net.run(frame)
    finally:
        micropython.heap_unlock()
    return list(net.raw())
"""

HEAP_IN_USE = """
import gc
net = None

def heap_in_use():
    gc.collect()
    return gc.mem_alloc()  # An ESP32's mem_free() also moves with the system's largest block.
"""

SOAK = """
import gc

def soak(frames):
    frame = bytearray(net.frame_bytes)
    gc.collect()
    before = gc.mem_alloc()
    for number in range(frames):
        frame[0] = number & 255
        net.run(frame)
        net.top()
    gc.collect()
    return before, gc.mem_alloc()
"""

# Overwrites all that the collector thinks is free.
SCRIBBLE = """
import gc

def scribble():
    gc.collect()
    chain, size = None, 4096
    while size:
        try:
            chain = [chain, b"\\xff" * size]
        except MemoryError:
            size //= 8
    while chain:  # A stale pointer to one link would otherwise keep all those before it.
        link = chain
        chain = link[0]
        link[0] = link[1] = None
    gc.collect()
"""

LOAD_TWICE = """
import rowcast

def load_twice(free):
    leave(free)
    try:
        rowcast.load(path)
    except rowcast.Error as error:
        ballast.clear()
        rowcast.load(path).run(bytes(48 * 48))
        return str(error)
"""


def classifier(dtype="int8"):
    flow = image(8, 20, 2, dtype)
    flow = flow if dtype == "int8" else flow.quantize()
    return dense(depthwise(conv(flow, 6, stride=2)).reshape(1, -1), 5).to_bytes()


def test_a_pushed_bundle_loads_by_name_and_equals_tflite_micro(bench):
    model = classifier()
    bundle, tensor = bench.build(model, labels=list("abcdé")), inputs_for(model)[0]
    best = "abcdé"[Oracle(model).run(tensor).outputs[0].argmax()]
    with bench.pushed(bundle) as outcome:
        assert outcome["sent_bytes"] == bundle.report["bundle_bytes"]
        assert_outputs_match(bundle, model, inputs_for(model), run_on_port, port=bench.port)
        with connect(bench.port) as connection:
            connection.execute(f"import rowcast\nnet = {call('rowcast.load', NAME)}")
            connection.execute(f"net.run({tensor.tobytes()!r})")
            assert connection.evaluate("net.top()[0]") == best


@pytest.mark.parametrize(("seed", "weights"), [(1, "file"), (2, "mapped"), (3, "file")])
def test_a_bundle_runs_without_a_push_and_leaves_nothing(bench, seed, weights):
    model, before = random_model(seed), bench.files()
    bundle = bench.build(model, ram="min", weights=weights)
    assert_outputs_match(bundle, model, inputs_for(model, seed), run_on_port, port=bench.port)
    assert bench.files() == before


def test_another_bundle_of_the_same_name_is_neither_run_nor_replaced(bench):
    with bench.pushed(bench.build(random_model(1))):
        model = random_model(2)
        bundle = bench.build(model)
        assert_outputs_match(bundle, model, inputs_for(model)[:1], run_on_port, port=bench.port)
        assert push_bundle(bench.build(random_model(1)).path, bench.port)["sent_bytes"] == 0


def test_person_detect_equals_tflite_micro(bench):
    model = corpus.model_path("tflm_person_detect").read_bytes()
    bundle, tensors = bench.build(model, ram="min"), corpus.frames_for(model)[:2]
    assert_outputs_match(bundle, model, tensors, run_on_port, port=bench.port)


@pytest.mark.parametrize(
    ("dtype", "weights", "typecode"),
    [("int8", "file", "b"), ("int8", "mapped", "b"), ("float32", "file", "f")],
)
def test_run_allocates_nothing(bench, dtype, weights, typecode):
    model = classifier(dtype)
    tensor = inputs_for(model)[0]
    expected = Oracle(model).run(tensor).outputs[0].ravel().tolist()
    frames = (
        "data",
        "bytearray(data)",
        "memoryview(data)",
        f"array({typecode!r}, data)",
        f"memoryview(array({typecode!r}, data))",
        "io.BytesIO(data)",
        "Stream(data, 7, False)",
        "Stream(data, 33, True)",
    )
    with bench.loaded(bench.build(model, ram="min", weights=weights)) as connection:
        connection.execute(f"{STREAM}{LOCKED}data = {tensor.tobytes()!r}")
        for frame in frames:
            assert connection.evaluate(f"run_locked({frame})") == expected, frame


def test_a_wrong_frame_is_refused(bench):
    bundle = bench.build(classifier())
    size = bundle.manifest["frame_bytes"]
    with bench.loaded(bundle) as connection:
        connection.execute("import io\nfrom array import array")
        for frame, message in {
            "b''": "not 0 bytes",
            f"bytes({size - 1})": f"{size} bytes, not {size - 1} bytes",
            f"bytes({size + 1})": f"{size} bytes, not {size + 1} bytes",
            f"array('f', range({size}))": f"not {4 * size} bytes",
            f"[0] * {size}": "not list",
            "None": "not NoneType",
            f"io.BytesIO(bytes({size // 2}))": "the stream ended",
        }.items():
            assert_refused(connection, f"net.run({frame})", message)
        assert_refused(connection, "net.raw()", "no outputs")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        pytest.param(lambda data: data[:-1], "damaged or cut short", id="truncated"),
        pytest.param(lambda data: data[:20], "damaged or cut short", id="only a header"),
        pytest.param(lambda data: data + b" ", "damaged or cut short", id="extended"),
        pytest.param(
            lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:], "damaged", id="one bit"
        ),
        pytest.param(lambda data: data[:4] + b"\x63" + data[5:], "format 99", id="newer"),
        pytest.param(lambda data: classifier(), "not a bundle", id="foreign"),
        pytest.param(lambda data: b"", "not a bundle", id="empty"),
    ],
)
def test_a_bad_bundle_is_refused(bench, spoil, message):
    with bench.holding(spoil(bench.build(classifier()).path.read_bytes())) as connection:
        assert_refused(connection, "rowcast.load(path)", message)
        assert_refused(connection, "rowcast.load(open(path, 'rb').read())", message)


def test_a_missing_bundle_is_refused(port):
    with connect(port) as connection:
        assert_refused(connection, "rowcast.load('no such file.rcb')", "cannot open")


def test_a_callers_arena_must_be_large_enough_and_is_never_overrun(bench):
    bundle = bench.build(classifier())
    size = bundle.report["arena_bytes"]
    with bench.holding(bundle.path.read_bytes()) as connection:
        source = f"rowcast.load(path, arena=bytearray({size - 1}))"
        assert_refused(connection, source, f"at least {size} bytes")
        connection.execute(
            f"memory = bytearray(b'U' * {size + 128})\n"
            "net = rowcast.load(path, arena=memoryview(memory)[64:-64])\n"
            "net.run(bytes(net.frame_bytes))"
        )
        assert connection.evaluate("bytes(memory[:64] + memory[-64:])") == b"U" * 128


@pytest.mark.parametrize("kernels", [None, "viper"])
def test_ten_thousand_frames_leave_the_heap_as_it_was(bench, kernels):
    model = dense(image(2, 2, 1).reshape(1, -1), 2).to_bytes()
    with bench.loaded(bench.build(model, labels=["no", "yes"], kernels=kernels)) as connection:
        connection.execute(SOAK)
        connection.execute("soak(1)")
        before, after = connection.evaluate("soak(10_000)", seconds=600)
    assert after - before < 256  # the stack may still point at the last frame's answer


@pytest.mark.parametrize("kernels", [None, "viper"])
def test_loaded_code_survives_collections(bench, kernels):
    model = classifier()
    tensor = inputs_for(model)[0]
    expected = Oracle(model).run(tensor).outputs[0].ravel().tolist()
    with bench.loaded(bench.build(model, kernels=kernels)) as connection:
        connection.execute(f"{SCRIBBLE}frame = {tensor.tobytes()!r}")
        # The second load finds the code that the first one left.
        for reload in ("pass", "del net\nscribble()\nnet = rowcast.load(path)"):
            connection.execute(f"{reload}\nscribble()\nnet.run(frame)")
            assert connection.evaluate("list(net.raw())") == expected


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_running_out_of_memory_at_load_leaves_the_board_usable(bench, share):
    bundle = bench.build(conv(image(48, 48, 1), 16).to_bytes())
    needed = bundle.report["ram_bytes"]
    left = int(share * bundle.report["arena_bytes"])
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(f"{LEAVE}{LOAD_TWICE}")
        bench.take_executable_ram(connection)
        message = connection.evaluate(f"load_twice({left})", seconds=600)
    figures = list(map(int, re.findall(r"\d+", message)))
    free = int(re.search(r"(\d+)( bytes)? were free", message)[1])
    assert message.startswith("out of memory") and abs(free - left) < 1024
    assert figures[0] == needed or (len(figures) == 1 and share < 0.8)


@pytest.mark.parametrize(
    "name", ["classifier", "random", "tflm_micro_speech", "mlperf_kws_int8", "tflm_person_detect"]
)
def test_ram_bytes_covers_the_heap_taken(bench, name):
    made = {"classifier": classifier, "random": lambda: random_model(5)}
    model = made[name]() if name in made else corpus.model_path(name).read_bytes()
    bundle = bench.build(model, ram="min")
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(f"{HEAP_IN_USE}frame = bytes({bundle.manifest['frame_bytes']})")
        before = connection.evaluate("heap_in_use()")
        # In the same command, a stale pointer on the stack could keep a step of loading.
        connection.execute("net = __import__('rowcast').load(path)\nnet.run(frame)")
        taken = connection.evaluate("heap_in_use()") - before
    claimed = bundle.report["ram_bytes"] - bundle.report["ram"]["loading"]
    print(f"{name}: ram_bytes is {claimed}, and the board took {taken}")
    assert taken <= claimed
    # The 64-bit unix port and Espressif's chips keep machine code outside the heap.
    if bench.architecture.startswith("arm"):
        assert claimed <= 1.1 * taken
