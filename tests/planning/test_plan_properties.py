"""Whatever the graph and the options, a plan is exact, keeps its budget and repeats no row."""

import io
import random
import re
from dataclasses import replace

import numpy as np
import pytest

import rowcast
from rowcast import layout
from rowcast_tools import RowcastError, load_board
from rowcast_tools.emulator.engine import EmulatedEngine
from rowcast_tools.frontend.tflite import import_tflite
from support.bundles import build
from support.oracle import Oracle
from support.random_models import inputs_for, random_model, waisted_model

SEEDS = range(60)


def random_options(rng, graph):
    # At so slow a clock even these small layers must be split into several calls.
    board = replace(load_board(rng.choice(["pico", "pyboard"])), clock_mhz=rng.choice([1, 125]))
    options = {
        "board": board,
        "call_ms": rng.choice([5, 50]),
        "kernels": rng.choice(["viper", "viper", "native"]),
        "weights": rng.choice(["file", "mapped"]),
        "method": rng.choice(["auto", "auto", "auto", "page", "band"]),
        "priority": rng.choice(["speed", "latency", "ram"]),
        "source": rng.choice(["buffer", "stream"]),
    }
    layers = [str(index) for index in range(1, len(graph.nodes))]
    extras = {
        "tap": (rng.choice(layers),),
        "by_rows": (rng.choice(["output0", *layers]),),
        "rings": ("layer",),
        "pieces": rng.choice([3000, 6000]),
    }
    return options | {name: value for name, value in extras.items() if rng.random() < 0.2}


def within_a_random_budget(rng, folder, graph, options):
    """From the least that a refusal names to far more than any plan needs."""
    with pytest.raises(RowcastError, match="does not fit") as refusal:
        build(folder, graph, arena=1, **options)
    cap = rng.choice(["ram", "arena", "arena"])
    least = int(re.search(rf"--{cap} (\d+)", str(refusal.value))[1])
    budget = least + rng.choice([0, 0, rng.randrange(400), rng.randrange(3000), 100_000])
    bundle = build(folder, graph, **options, **{cap: budget})
    assert bundle.report[f"{cap}_bytes"] <= budget
    assert max(bundle.report["pieces"]) <= options.get("pieces", 1 << 30)
    return bundle


class Watched(EmulatedEngine):
    """Counts how often viper's kernels make each channel of each unit."""

    def __init__(self, bundle, manifest):
        super().__init__(bundle, manifest, manifest.get("native", {}).get("core", "cortex-m4"))
        self.made = []

    def _kernel(self, index, arena):
        call = np.frombuffer(self._cpu.read(self._arena_at, 4 * layout.CALL_ROWS), "<u4").tolist()
        first, count = call[layout.CALL_FIRST_CHANNEL], call[layout.CALL_CHANNELS]
        unit = call[layout.CALL_INDEX], call[layout.CALL_ROW]
        self.made += [(*unit, channel) for channel in range(first, first + count)]
        super()._kernel(index, arena)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_is_exact_and_keeps_its_budget(tmp_path, seed):
    """Compiling runs the checker, which raises if it is not satisfied."""
    rng = random.Random(seed)
    model = (random_model, waisted_model)[seed % 2](seed)
    graph, tensor = import_tflite(model).graph, inputs_for(model, seed)[0]
    options = random_options(rng, graph)
    bundle = within_a_random_budget(rng, tmp_path, graph, options)
    report, frame, engines = bundle.report, tensor.tobytes(), []

    def engine(*loaded):
        engines.append(Watched(*loaded))
        return engines[0]

    with rowcast.load(bundle.path, engine=engine) as net:
        net.run(io.BytesIO(frame) if options["source"] == "stream" else frame)
        values, expected = graph.evaluate(frame), Oracle(model).node_values(tensor)
        nodes = dict(enumerate(port.node for port in graph.outputs))
        nodes |= {index: int(name) for name, index in net.taps.items() if name.isdigit()}
        for index, node in nodes.items():
            found = np.frombuffer(bytes(net.stored(index)), np.uint8) - 128
            assert found.tobytes() == expected.get(node, values[node]).tobytes()

    assert len(set(engines[0].made)) == len(engines[0].made)
    if not report["plan"]["tiles"]:
        assert len(report["layers"]) <= len(graph.nodes)
        assert report["macs_executed"] <= report["macs"]
