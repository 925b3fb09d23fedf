"""State lasts from run to run under every plan and back end, and nothing else can disturb it."""

from dataclasses import replace

import numpy as np
import pytest

import rowcast
from rowcast import selftest
from rowcast_tools import load_board
from rowcast_tools.bundle.container import open_bundle
from rowcast_tools.bundle.records import UnsafePlan
from rowcast_tools.bundle.state import StateImage
from rowcast_tools.commands.running.local import run_in_cpython, run_in_emulator
from rowcast_tools.ir.graph import Graph, Node, Port
from rowcast_tools.ir.ops.elementwise import EVERY_VALUE, Frame, Lookup
from rowcast_tools.ir.ops.pairwise import Maximum
from rowcast_tools.ir.ops.state import History, Recall, Remember
from rowcast_tools.ir.tensors import Shape, Tensor
from support.bench import assert_refused
from support.bundles import build

STEP, WINDOW = Shape(2, 3, 4), Shape(7, 3, 4)
RNG = np.random.default_rng(0)
BEFORE = RNG.integers(-128, 128, WINDOW, np.int8)
FRAMES = RNG.integers(-128, 128, (9, *STEP), np.int8)
FADE = (EVERY_VALUE.astype(int) - 20).clip(-128).astype(np.int8)


def graph_with_state():
    """Its outputs are the latest 7 rows, and their peaks of the run before, which fade."""
    step, window, lowest = Tensor(STEP), Tensor(WINDOW), np.full(WINDOW, -128, np.int8)
    nodes = (
        Node("frame", Frame(), (), step),
        Node("input", Lookup(EVERY_VALUE ^ np.int8(-128)), (0,), step),
        Node("window", History(BEFORE), (1,), window),
        Node("recalled", Recall("peaks", lowest), (1,), window),
        Node("faded", Lookup(FADE), (3,), window),
        Node("peaks", Maximum(), (2, 4), window),
        Node("kept", Remember("peaks", lowest), (5, 3), window),
    )
    ports = [Port(nodes[n].name, n, (1, *nodes[n].tensor.shape), "int8") for n in (1, 2, 4)]
    return Graph(nodes, ports[0], tuple(ports[1:]))


def expected_outputs():
    window, peaks = BEFORE, np.full(WINDOW, -128, np.int8)
    for frame in FRAMES:
        window, faded = np.concatenate([window, frame])[-7:], FADE[peaks.astype(int) + 128]
        peaks = np.maximum(window, faded)
        yield [window.tobytes(), faded.tobytes()]


EXPECTED = list(expected_outputs())


def outputs(net):
    return [net.raw(index).tobytes() for index in range(2)]


@pytest.fixture
def path(tmp_path):
    return build(tmp_path, graph_with_state(), kernels="viper", source="stream").path


def test_the_reference_carries_state_only_if_it_is_given_some():
    graph = graph_with_state()
    states = graph.initial_states()
    for frame, expected in zip(FRAMES, EXPECTED, strict=True):
        values = graph.evaluate(frame.tobytes(), states)
        assert [values[2].tobytes(), values[4].tobytes()] == expected
    assert graph.evaluate(FRAMES[0].tobytes())[2].tobytes() == EXPECTED[0][0]


@pytest.mark.parametrize(
    ("core", "options"),
    [
        ("cortex-m0plus", {"kernels": "viper"}),
        ("cortex-m0plus", {"cores": 2}),
        ("cortex-m0plus", {"ram": "min", "pieces": 1024}),
        ("cortex-m3", {"method": "page"}),
        ("cortex-m4", {"method": "band", "weights": "mapped"}),
        ("rv32imc", {"ram": "min"}),
        ("xtensa", {}),
        ("xtensa-esp32s3", {}),
    ],
)
def test_state_lasts_on_every_back_end(tmp_path, core, options):
    board = replace(load_board("pico"), core=core)
    bundle = build(tmp_path, graph_with_state(), board=board, **options)
    for run in (run_in_cpython, run_in_emulator):
        assert list(run(bundle, map(bytes, FRAMES))) == EXPECTED
    selftest.check(bundle.path)


def test_reset_starts_again(path):
    with rowcast.load(path) as net:
        for _ in range(2):
            for frame, expected in zip(FRAMES[:5], EXPECTED, strict=False):
                net.run(bytes(frame))
                assert outputs(net) == expected
            net.reset()


def test_networks_in_one_arena_each_keep_their_own(path):
    arena = bytearray(4096)
    with rowcast.load(path, arena) as first, rowcast.load(path, arena) as second:
        for frame, expected in zip(FRAMES, EXPECTED, strict=True):
            for net in (first, second):
                net.run(bytes(frame))
                assert outputs(net) == expected
            arena[:] = bytes([0xA5]) * len(arena)


def test_a_run_that_stops_part_way_is_refused_until_a_reset(path):
    with rowcast.load(path) as net:
        net.run(bytes(FRAMES[0]))
        with pytest.raises(rowcast.Error, match="bytes"):
            net.run(b"short")  # It is refused before it begins, so it spoils nothing.
        net.start(bytes(FRAMES[1]))
        while not net.step(0):
            pass
        assert outputs(net) == EXPECTED[1]
        net.start(bytes(FRAMES[2]))
        for _ in range(8):
            assert not net.step(0)
        net.abort()
        for _ in range(2):
            with pytest.raises(rowcast.Error, match=r"call reset\(\)"):
                net.run(bytes(FRAMES[2]))
        net.reset()
        net.run(bytes(FRAMES[0]))
        assert outputs(net) == EXPECTED[0]


def test_the_self_test_notices_wrong_state_that_no_output_shows(path, monkeypatch):
    run = rowcast.Network.run

    def spoiling(net, frame):
        run(net, frame)
        net.tables[-1] ^= len(seen) == runs - 1
        seen.append(frame)

    seen, runs = [], open_bundle(path).manifest["self_test"]["runs"]
    monkeypatch.setattr(rowcast.Network, "run", spoiling)
    with pytest.raises(rowcast.Error, match="failed at its state"):
        selftest.check(path)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda at: at + 4, "wrong values"),
        (lambda at: at - 88, "wrong values|another's state"),
    ],
)
def test_the_checker_refuses_misplaced_state(tmp_path, monkeypatch, damage, problem):
    def misplaced(graph, *others):
        image = lay_out(graph, *others)
        return image._replace(offsets={**image.offsets, 6: damage(image.offsets[6])})

    lay_out = StateImage.of
    monkeypatch.setattr(StateImage, "of", misplaced)
    with pytest.raises(UnsafePlan, match=problem):
        build(tmp_path, graph_with_state())


def test_the_self_test_notices_state_that_does_not_last(path, monkeypatch):
    run = rowcast.Network.run
    monkeypatch.setattr(rowcast.Network, "run", lambda net, frame: net.reset() or run(net, frame))
    with pytest.raises(rowcast.Error, match="self-test failed"):
        selftest.check(path)


def test_a_board_keeps_state_with_no_allocation(bench):
    with bench.loaded(bench.build(graph_with_state())) as connection:
        connection.execute(
            f"import micropython\nframes = {list(map(bytes, FRAMES))}\n"
            "def run_all():\n"
            "    micropython.heap_lock()\n"
            "    try:\n"
            "        for frame in frames:\n"
            "            net.run(frame)\n"
            "    finally:\n"
            "        micropython.heap_unlock()\n"
            "run_all()"
        )
        found = "[bytes(net.raw(index)) for index in range(2)]"
        assert connection.evaluate(found) == EXPECTED[-1]
        connection.execute("net.start(frames[0])\nnet.abort()")
        assert_refused(connection, "net.run(frames[0])", r"call reset\(\)")
        connection.execute("net.reset()\nnet.run(frames[0])")
        assert connection.evaluate(found) == EXPECTED[0]
