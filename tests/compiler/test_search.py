"""Plans keep their budgets, size their rings exactly, and compute nothing twice."""

import io
import random
import re
from dataclasses import replace

import pytest

import rowcast
from rowcast import layout
from rowcast.bundle import Bundle
from rowcast_tools import RowcastError, load_board
from rowcast_tools.bundle import sequence
from rowcast_tools.compiler.limits import CALLER_BYTES
from rowcast_tools.emulator.engine import EmulatedEngine
from support import corpus
from support.bundles import assert_outputs_match, build
from support.oracle import Oracle
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for, random_model, waisted_model


def ring_heights(bundle):
    return [layer["ring"][1] for layer in bundle.report["layers"]]


def test_rings_are_as_tall_as_their_readers_windows(tmp_path):
    model = conv(conv(conv(image(20, 8, 2), 4, 5), 4, 1), 4, 3, stride=2).to_bytes()
    assert ring_heights(build(tmp_path, model, method="band")) == [1, 5, 1, 3, 10]


def test_a_skip_connection_waits_in_a_ring(tmp_path):
    skipped = conv(image(20, 8, 2), 4, 1)
    model = conv(depthwise(depthwise(skipped)).add(skipped), 1, 1).to_bytes()
    # The sum of row r waits for row r + 2 of the skipped tensor.
    assert ring_heights(build(tmp_path, model, method="band")) == [1, 1, 3, 3, 1, 1, 20]


@pytest.mark.parametrize("seed", range(6))
def test_the_smallest_budget_named_works_and_one_byte_less_does_not(tmp_path, seed):
    model = (random_model, waisted_model)[seed % 2](seed)
    with pytest.raises(RowcastError, match="does not fit") as refusal:
        build(tmp_path, model, ram=1000)
    ram, arena = map(int, re.search(r"--ram (\d+).*--arena (\d+)", str(refusal.value)).groups())
    assert build(tmp_path, model, ram=ram).report["ram_bytes"] <= ram
    assert build(tmp_path, model, arena=arena).report["arena_bytes"] <= arena
    for budget in ({"ram": ram - 1}, {"arena": arena - 1}):
        with pytest.raises(RowcastError, match="does not fit"):
            build(tmp_path, model, **budget)


@pytest.mark.parametrize("seed", range(12))
def test_mixing_is_never_larger_than_pages_or_bands(tmp_path, seed):
    model = random_model(seed)
    auto, page, band = (
        build(tmp_path, model, kernels="viper", ram="min", method=method).report
        for method in ("auto", "page", "band")
    )
    assert auto["arena_bytes"] <= min(page["arena_bytes"], band["arena_bytes"])
    assert auto["macs_executed"] <= auto["macs"]


_KEEPS_MORE = pytest.mark.xfail(strict=True, reason="the runtime's guards take it to about 44,800")


@pytest.mark.parametrize("kernels", [pytest.param("viper", marks=_KEEPS_MORE), None])
def test_person_detect_keeps_little_heap_once_loaded(tmp_path, kernels):
    model = corpus.model_path("tflm_person_detect").read_bytes()
    report = build(tmp_path, model, kernels=kernels, ram="min", weights="file").report
    assert report["ram_bytes"] - report["ram"]["loading"] <= 42_000


@pytest.mark.parametrize("kernels", ["viper", None])
def test_person_detect_fits_its_ram_targets(tmp_path, kernels):
    model = corpus.model_path("tflm_person_detect").read_bytes()
    report = build(tmp_path, model, kernels=kernels, ram="min", weights="file").report
    assert report["ram_bytes"] <= 53_904  # Version 0.1.0 needed this much free with viper kernels.
    least = build(tmp_path, model, kernels=kernels, arena="min", weights="file").report
    assert least["arena_bytes"] <= 19_000
    quickest = build(tmp_path, model, kernels=kernels, weights="file").report
    assert report["planned_cycles"] <= 1.2 * quickest["planned_cycles"]


@pytest.mark.parametrize(
    ("name", "from_file", "mapped"),
    [
        ("tflm_person_detect", 19_000, 14_000),
        ("mlperf_resnet8_int8", 28_000, 13_000),
        ("mlperf_kws_int8", 14_000, 6_000),
        ("openmv_fomo_face_detection", 21_000, 18_000),
        ("ei_mask_2020", 21_000, 18_000),
        ("mcunet_vww", 23_000, 18_000),
        ("mcunet_detection", 42_000, 33_000),
    ],
)
def test_the_least_arenas_do_not_grow(tmp_path, name, from_file, mapped):
    model = corpus.model_path(name).read_bytes()
    for weights, most in (("file", from_file), ("mapped", mapped)):
        report = build(tmp_path, model, kernels="viper", ram="min", weights=weights).report
        assert report["arena_bytes"] <= most


@pytest.mark.parametrize("kernels", ["viper", None])
def test_tiles_fit_a_real_model_in_less(tmp_path, kernels):
    model = corpus.model_path("openmv_fomo_face_detection").read_bytes()
    bundle = build(tmp_path, model, arena=12_000, weights="mapped", kernels=kernels)
    assert bundle.report["arena_bytes"] <= 12_000
    assert bundle.report["macs"] < bundle.report["macs_executed"] <= 1.3 * bundle.report["macs"]
    assert_outputs_match(bundle, model, corpus.frames_for(model)[:1])
    with rowcast.load(bundle.path) as net, pytest.raises(rowcast.Error, match="needs a buffer"):
        net.run(io.BytesIO(bytes(net.frame_bytes)))


def bottleneck(height, width=48):
    return conv(depthwise(conv(image(height, width, 1), 64, 1)), 2, 1)


def test_maps_that_only_shrink_can_be_tiled(tmp_path):
    model = dense(bottleneck(8).pool("MAX", 4, stride=4).reshape(1, -1), 2).to_bytes()
    bundle = build(tmp_path, model, arena=8000, kernels="viper", weights="mapped")
    assert bundle.report["plan"]["tiles"]
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


def test_quick_kernels_in_tiles_beat_slow_ones_without(tmp_path):
    model = bottleneck(12).to_bytes()
    least = build(tmp_path, model, arena="min").report
    quick = build(tmp_path, model, arena=least["arena_bytes"]).report
    assert quick["plan"]["tiles"] and not least["plan"]["tiles"]
    assert quick["planned_cycles"] < 0.8 * least["planned_cycles"]


def test_a_default_plan_leaves_room_for_its_frame(tmp_path):
    model = conv(depthwise(conv(image(32, 96, 3), 96, 1), stride=4), 2, 1).to_bytes()
    unhindered = build(tmp_path, model).report
    board = replace(load_board("pico"), heap_bytes=unhindered["ram_bytes"] + CALLER_BYTES)
    assert build(tmp_path, model, board=board).report["ram_bytes"] < unhindered["ram_bytes"] - 3000
    streamed = build(tmp_path, model, board=board, source="stream").report
    assert streamed["ram_bytes"] == unhindered["ram_bytes"]


def test_each_priority_wins_on_its_own_measure(tmp_path):
    flow = image(24, 16, 2)
    for _ in range(4):
        flow = conv(flow, 24)
    plans = {
        priority: build(tmp_path, flow.to_bytes(), priority=priority, kernels="viper").report
        for priority in ("speed", "latency", "ram")
    }
    assert plans["latency"]["planned_latency"] < plans["ram"]["planned_latency"]
    assert plans["speed"]["planned_cycles"] <= plans["ram"]["planned_cycles"]
    assert plans["ram"]["arena_bytes"] < plans["latency"]["arena_bytes"]


def test_ring_heights_can_be_fixed_and_are_checked(tmp_path):
    stem = conv(image(20, 8, 2), 4, 1)
    model = conv(conv(conv(stem, 4, 1), 4, 5).add(conv(conv(stem, 4, 1), 4, 1)), 1, 1).to_bytes()

    def heights(*rings):
        bundle = build(tmp_path, model, method="band", kernels="viper", rings=rings)
        assert_outputs_match(bundle, model, inputs_for(model)[:1])
        return ring_heights(bundle)

    assert sorted(heights()) == [1, 1, 1, 1, 1, 1, 3, 5, 20]
    assert sorted(heights("layer")) == [1, 1, 1, 1, 1, 3, 5, 5, 20]
    assert heights("6") == [6] * 8 + [20]
    assert heights("2=7")[2] == 7
    for rings in ("4", "2=2"):
        with pytest.raises(RowcastError, match=r"needs a ring of \d rows"):
            heights(rings)


def test_the_size_of_piece_that_a_refusal_names_works(tmp_path):
    model = bottleneck(6).to_bytes()
    with pytest.raises(RowcastError, match="too small") as refusal:
        build(tmp_path, model, pieces=1024)
    size = int(re.search(r"--pieces (\d+)", str(refusal.value))[1])
    assert max(build(tmp_path, model, pieces=size).report["pieces"]) <= size


@pytest.mark.parametrize("method", ["auto", "page", "band"])
def test_the_tables_do_not_grow_with_the_frames_height(tmp_path, method):
    def table_bytes(height):
        model = dense(depthwise(bottleneck(height), stride=2).mean(1, 2), 2).to_bytes()
        path = build(tmp_path, model, kernels="viper", board="unix", method=method).path
        return Bundle(path.read_bytes()).locate(layout.SECTION_TABLES)[1]

    assert table_bytes(16) == table_bytes(128)


def test_repeated_layers_share_their_records(tmp_path):
    flow = image(6, 6, 8)
    for _ in range(12):
        flow = conv(flow, 8, 1, activation="RELU")
    model = flow.to_bytes()
    bundle = build(tmp_path, model, ram="min", method="page")
    assert_outputs_match(bundle, model, inputs_for(model)[:1])
    words = memoryview(Bundle(bundle.path.read_bytes()).section(layout.SECTION_TABLES)).cast("I")
    records = words[words[layout.TABLES_BUFFERS] // 4 :: layout.BUFFER_WORDS]
    assert len(set(records[: words[layout.TABLES_NODES]])) < 8 < words[layout.TABLES_NODES]


class Timed(EmulatedEngine):
    longest = 0

    def _timed(self, call, *arguments):
        before = self._cpu.core.cycles
        result = call(*arguments)
        self.longest = max(self.longest, self._cpu.core.cycles - before)
        return result

    def advance(self, arena):
        return self._timed(super().advance, arena)

    def _kernel(self, index, arena):
        self._timed(super()._kernel, index, arena)


@pytest.mark.parametrize(("kernels", "channels"), [("viper", 40), (None, 160)])
def test_no_call_lasts_over_50_ms_on_a_pico(tmp_path, kernels, channels):
    model = conv(image(3, 42, 48), channels, padding="VALID").to_bytes()
    bundle, tensor, engines = build(tmp_path, model, kernels=kernels), inputs_for(model)[0], []

    def engine(*loaded):
        engines.append(Timed(*loaded, "cortex-m0plus", count_cycles=True))
        return engines[0]

    with rowcast.load(bundle.path, engine=engine) as net:
        net.run(tensor)
        assert net.raw().tobytes() == Oracle(model).run(tensor).outputs[0].tobytes()
    assert engines[0].longest < 50 * 125_000 < engines[0].tally.kernels[2]


def test_no_loop_ends_between_a_unit_and_its_first_call(tmp_path):
    model = conv(conv(conv(image(6, 16, 8), 8), 8), 8).to_bytes()
    bundle = build(tmp_path, model, kernels="viper", weights="mapped", method="band", call_ms=1)
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


def unroll(fields):
    steps, rounds, position = [], {}, 0
    while fields[position] != sequence.act(layout.ACTION_END)[0]:
        if fields[position] >> layout.STEP_SHIFT == layout.STEP_REPEAT:
            count, depth = fields[position + 1 : position + 3]
            rounds[depth] = (rounds.get(depth, 0) + 1) % count
            position += -(fields[position] % (1 << layout.STEP_SHIFT)) if rounds[depth] else 3
        else:
            steps.append(fields[position])
            position += 1
    return steps


@pytest.mark.parametrize("seed", range(20))
def test_a_sequence_unrolls_to_its_steps(seed):
    chance = random.Random(seed)

    def nest(depth):
        if not depth:
            return [chance.randrange(4)]
        return [
            s for _ in range(chance.randint(1, 3)) for s in nest(depth - 1) * chance.randint(1, 4)
        ]

    steps = nest(4)
    assert unroll(sequence.encode([(step,) for step in steps])) == steps


def test_a_steady_state_is_stored_once():
    assert len(sequence.encode([(0,), (1,), (0,), (1,), (2,)] * 5000)) < 12


def test_a_last_resort_makes_only_some_layers_plain(tmp_path):
    flow = conv(conv(conv(image(12, 12, 1), 8), 12, stride=2), 18, stride=2)
    model = dense(flow.mean(1, 2), 4).to_bytes()
    quick = build(tmp_path, model, ram="min").report
    with pytest.raises(RowcastError, match="does not fit") as refusal:
        build(tmp_path, model, ram=1000)
    least = int(re.search(r"--ram (\d+)", str(refusal.value))[1])
    assert least < quick["ram_bytes"] - 500
    cycles = []
    for ram in (least, quick["ram_bytes"] - 250):  # Tables vary a little among plans.
        bundle = build(tmp_path, model, ram=ram)
        assert bundle.report["ram_bytes"] <= ram and "plain" in bundle.report["plan"]["reason"]
        assert_outputs_match(bundle, model, inputs_for(model)[:1])
        cycles.append(bundle.report["planned_cycles"])
    assert cycles[0] > cycles[1] > quick["planned_cycles"]


def test_tiles_get_the_quickest_style_where_it_fits(tmp_path):
    model = corpus.model_path("openmv_fomo_face_detection").read_bytes()
    untiled = build(tmp_path, model, ram="min").report
    tiled = build(tmp_path, model, ram=untiled["ram_bytes"] - 3000).report
    assert tiled["plan"]["tiles"] and tiled["code"]["style"] == "transformed"
