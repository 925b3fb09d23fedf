"""`ram_bytes` is a promise, and close() gives the heap back. It runs on `--device PORT` too."""

import zipfile

import pytest

from support import corpus, sounds
from support.random_layers import conv, dense, depthwise, image
from support.random_models import random_model
from support.released_bundles import FOLDER
from support.state_ops import latest, wake_word

# It fills all the heap but one block, since the start-up of the unix port leaves many small gaps.
WITHIN = """
import gc, sys

def within(free, answer):
    gc.collect()
    room, ballast, size = bytearray(free - 32), None, 16384
    while size:
        try:
            ballast = (ballast, bytes(size) if size > 1 else 0)
        except MemoryError:
            size //= 4
    # An ESP32 counts a last block of the system's, though it is too small for the heap to take.
    unusable = gc.mem_free() if sys.platform == "esp32" else 0
    room = None
    gc.collect()
    assert unusable < 4096 and gc.mem_free() - unusable < free + 256
    net = __import__("rowcast").load(path)
    net.run(frame)
    getattr(net, answer)()
    return net.frame_bytes
"""

CYCLE = """
import gc, rowcast

# MicroPython doubles its table of names when that is full. It does so now, and not in a cycle.
for number in range(5000):
    before = gc.mem_alloc()
    hasattr(gc, "n%d" % number)
    if gc.mem_alloc() > before + 1800:
        break

def cycle():
    gc.collect()
    before = gc.mem_free()
    net = rowcast.load(path)
    net.run(frame)
    net.close()
    gc.collect()
    return before - gc.mem_free()
"""

FLOW = conv(depthwise(conv(image(24, 32, 1), 16)), 2, 1)
PIXELS = {"pixel_range": "0,1"}
CASES = {
    "tiny": (dense(image(2, 2, 1).reshape(1, -1), 2).to_bytes(), {}),
    "viper": (FLOW.to_bytes(), {"kernels": "viper"}),
    "mapped": (dense(FLOW.reshape(1, -1), 4).to_bytes(), {"weights": "mapped"}),
    "pieces": (FLOW.to_bytes(), {"pieces": 4000}),
    "by rows": (FLOW.to_bytes(), {"by_rows": ["output0"]}),
    "contrast": (FLOW.to_bytes(), {"camera": "gray:32x24", "contrast": "auto", **PIXELS}),
    "warp": (FLOW.to_bytes(), {"camera": "gray:40x30", "warp": True, **PIXELS}),
    "microphone": (sounds.spotting().to_bytes(), {"microphone": "micro-speech"}),
    "state": (wake_word().to_bytes(), {}),
    "state, arena last": (
        conv(latest(conv(image(24, 32, 1), 16), 3), 2).to_bytes(),
        {"method": "page"},
    ),
    "tiles": (FLOW.to_bytes(), {"arena": 3600}),
    "random": (random_model(5), {"ram": "min"}),
}


def assert_runs_within_its_ram(bench, bundle, trials=((0, 0),), answer="top"):
    """Each trial gives the bytes to spare, and how many more names the program has."""
    size = bundle.report["frame_bytes"]
    with bench.holding(bundle.path.read_bytes()) as connection:
        path = connection.evaluate("path")
        for spare, names in trials:
            connection.reset()
            connection.execute(f"{WITHIN}path = {path!a}\nframe = bytes({size})")
            connection.execute(f"for n in range({names}): hasattr(gc, 'n%d' % n)")
            free = bundle.report["ram_bytes"] + spare - bench.take_executable_ram(connection)
            found = connection.evaluate(f"within({free}, {answer!r})", seconds=600)
            assert found == size, (spare, names)


@pytest.mark.parametrize("name", CASES)
def test_it_imports_loads_and_runs_with_only_ram_bytes_free(bench, name):
    model, options = CASES[name]
    assert_runs_within_its_ram(bench, bench.build(model, **options))


@pytest.mark.parametrize("name", ["emlearn_mnist_int8", "mlperf_kws_int8", "tflm_person_detect"])
def test_a_corpus_model_runs_with_only_ram_bytes_free(bench, name):
    assert_runs_within_its_ram(bench, bench.build(corpus.model_path(name).read_bytes()))


def test_more_free_heap_never_splits_the_arenas_place(bench):
    """Somewhere in this range, `load` stops packing its steps."""
    bundle = bench.build(CASES["state, arena last"][0], method="page")
    assert_runs_within_its_ram(bench, bundle, [(spare, 0) for spare in range(300, 24000, 1900)])


@pytest.mark.parametrize("name", ["tiny", "tiles", "by rows"])
def test_the_boards_table_of_names_may_grow_at_any_point_of_a_load(bench, name):
    model, options = CASES[name]
    trials = [(0, names) for names in range(10, 330, 29)]
    assert_runs_within_its_ram(bench, bench.build(model, **options), trials)


def test_a_bundles_own_decoder_fits_in_its_ram(bench):
    bundle = bench.build(FLOW.softmax().to_bytes(), decode="centroids")
    assert_runs_within_its_ram(bench, bundle, answer="objects")


def test_a_tight_load_leaves_the_collectors_threshold_as_it_was(bench):
    bundle = bench.build(CASES["tiny"][0])
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(f"{WITHIN}frame = bytes(4)\ngc.threshold(50000)")
        before = connection.evaluate("gc.threshold()")
        free = bundle.report["ram_bytes"] - bench.take_executable_ram(connection)
        connection.evaluate(f"within({free}, 'top')", seconds=600)
        assert connection.evaluate("gc.threshold()") == before > 0


@pytest.mark.parametrize("name", ["viper", "mapped", "pieces", "by rows", "warp"])
def test_close_gives_the_heap_back(bench, name):
    if bench.architecture.startswith("xtensa"):
        pytest.skip("An ESP32 keeps its modules, since it never frees their machine code.")
    model, options = CASES[name]
    bundle = bench.build(model, **options)
    with bench.holding(bundle.path.read_bytes()) as connection:
        connection.execute(f"{CYCLE}frame = bytes({bundle.report['frame_bytes']})")
        if name == "warp" and bench.architecture == "x64":
            connection.execute("import rowcast.warp")  # The unix port keeps its machine code.
        # A board keeps every name that the first load imports. The closed network is still held.
        first, second = (connection.evaluate("cycle()", seconds=600) for _ in range(2))
    words = 2 if bench.architecture == "x64" else 1
    assert first < 5000 * words and second < 1200 * words


@pytest.mark.parametrize("name", ["passes", "pieces", "tiles", "native pico"])
def test_a_bundle_of_format_1_passes_its_self_test_on_the_board(bench, name):
    if name.startswith("native") and not bench.architecture.startswith("arm"):
        pytest.skip("Its code is for Arm.")
    data = (zipfile.Path(FOLDER / "format1.zip") / f"{name}.rcb").read_bytes()
    with bench.holding(data) as connection:
        checked = "__import__('rowcast.selftest').selftest.check(path)"
        assert connection.evaluate(checked, seconds=600) is None
