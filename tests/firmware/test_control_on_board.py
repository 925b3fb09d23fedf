"""Switching, stepping, feeding and pieces on a board: `--device PORT`, or else the unix port."""

from contextlib import contextmanager

import numpy as np
import pytest

from rowcast_tools import shared_arena
from support.bundles import build
from support.oracle import Oracle
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for

FIRST = dense(depthwise(conv(image(8, 10, 1), 24)).mean(1, 2), 3).to_bytes()
SECOND = dense(conv(image(8, 10, 1), 2, stride=2).reshape(1, -1), 2).to_bytes()
TENSOR = inputs_for(FIRST)[0]

LOCKED = """
import micropython

def locked(work):
    work()
    micropython.heap_lock()
    try:
        work()
    finally:
        micropython.heap_unlock()
"""

ROUNDS = """
import gc

def one_round():
    for path in paths:
        with rowcast.load(path, arena=arena) as net:
            net.run(frame)

def free_after(count):
    for _ in range(count):
        one_round()
    gc.collect()
    return gc.mem_free()
"""


def expected(model):
    return Oracle(model).run(TENSOR).outputs[0].ravel().tolist()


@contextmanager
def two_bundles(bench, **options):
    """A connection where `paths` names both bundles, and `arena` suits them."""
    first = build(bench.folder, FIRST, "rowcast test.rcb", board=bench.profile, **options)
    second = bench.build(SECOND, **options)
    sizes = shared_arena([first.path, second.path])["pieces"]
    with bench.pushed(first) as pushed, bench.holding(second.path.read_bytes()) as connection:
        connection.execute(
            f"import rowcast\n{LOCKED}paths = [{pushed['path']!a}, path]\n"
            f"frame = {TENSOR.tobytes()!r}\narena = [bytearray(size) for size in {sizes}]"
        )
        yield connection


def test_a_thousand_rounds_of_loading_leave_free_memory_unchanged(bench):
    with two_bundles(bench) as connection:
        connection.execute(ROUNDS)
        # The first rounds import the kernels.
        rounds = "[free_after(count) for count in (3, 3, 1000)]"
        _, before, after = connection.evaluate(rounds, seconds=3600)
    print(f"free bytes before and after: {before}, {after}")
    assert after == before


@pytest.mark.parametrize("options", [{}, {"pieces": 1500, "method": "page"}])
def test_switching_allocates_nothing(bench, options):
    with two_bundles(bench, **options) as connection:
        connection.execute(
            "first, second = [rowcast.load(path, arena=arena) for path in paths]\n"
            "locked(lambda: second.run(frame) or first.run(frame))"
        )
        assert connection.evaluate("len(arena) > 1") == bool(options)
        assert connection.evaluate("list(first.raw())") == expected(FIRST)
        assert connection.evaluate("second.run(frame) or list(second.raw())") == expected(SECOND)


STEPS = """
def work():
    net.start(blank)
    net.step(0)
    net.abort()
    net.start(frame)
    while not net.step(0):
        pass
"""

FEEDS = """
from rowcast.feeding import Feeder
feeder = Feeder(net)
rows = [frame[start : start + 10] for start in range(0, 80, 10)]

def work():
    for row in rows:
        feeder.push(row)
"""


@pytest.mark.parametrize("work", [STEPS, FEEDS], ids=["stepping", "feeding"])
def test_control_allocates_nothing(bench, work):
    with bench.loaded(bench.build(FIRST)) as connection:
        connection.execute(f"{LOCKED}frame = {TENSOR.tobytes()!r}\nblank = bytes(80)\n{work}")
        assert connection.evaluate("locked(work) or list(net.raw())") == expected(FIRST)


@pytest.mark.parametrize(("padding", "rows"), [("VALID", 7), ("SAME", 9)])
def test_an_endless_signal_allocates_nothing(bench, padding, rows):
    model = conv(conv(image(9, 1, 3), 4, (3, 1), padding=padding), 2, (rows, 1), padding="VALID")
    with bench.loaded(bench.build(model.to_bytes(), source="endless")) as connection:
        connection.execute(
            f"{LOCKED}from rowcast.feeding import Feeder\n"
            "feeder, row, seen = Feeder(net), bytes(3), bytearray(3)\n"
            "def on_row(index, y, values):\n"
            "    seen[0], seen[1], seen[2] = y, values[0], values[1]\n"
            "def work():\n"
            "    for _ in range(100):\n"
            "        feeder.push(row)\n"
            "net.on_row = on_row\n"
            "locked(work)"
        )
        y, *stored = connection.evaluate("list(seen)")
    outputs = Oracle(model.to_bytes()).run(0 * inputs_for(model.to_bytes())[0]).outputs
    assert y == 200 - 9
    assert [value - 128 for value in stored] == outputs[0].ravel().tolist()


def test_a_padded_model_runs_on_each_window_of_a_signal(bench):
    model = dense(conv(image(9, 1, 3), 4, (3, 1), stride=(2, 1)).reshape(1, -1), 3).to_bytes()
    signal = np.random.default_rng(0).integers(-128, 128, (1, 31, 1, 3), np.int8)
    with bench.loaded(bench.build(model, source="endless")) as connection:
        connection.execute(
            "from rowcast.feeding import Feeder\n"
            f"feeder, signal = Feeder(net), {signal.tobytes()!r}\n"
            "found = [list(net.raw()) for at in range(0, 93, 3) if feeder.push(signal[at:at + 3])]"
        )
        found = connection.evaluate("found")
    windows = (signal[:, start : start + 9] for start in range(0, 23, 2))
    assert found == [Oracle(model).run(each).outputs[0].ravel().tolist() for each in windows]


def test_other_tasks_run_during_a_frame(bench):
    with bench.loaded(bench.build(FIRST, ram="min", weights="file")) as connection:
        connection.execute(
            "import asyncio\n"
            "from rowcast import asynchronous\n"
            "async def main():\n"
            f"    task = asyncio.create_task(asynchronous.run(net, {TENSOR.tobytes()!r}, 0))\n"
            "    turns = 0\n"
            "    while not task.done():\n"
            "        turns += 1\n"
            "        await asyncio.sleep(0)\n"
            "    return turns"
        )
        assert connection.evaluate("asyncio.run(main())") > 2
        assert connection.evaluate("list(net.raw())") == expected(FIRST)
