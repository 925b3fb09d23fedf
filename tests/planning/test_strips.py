"""A layer in strips makes its passes over a few rows at a time, on top of its own input."""

import re
import struct
from dataclasses import replace

import pytest

from rowcast import layout
from rowcast_tools import RowcastError, profile_bundle
from rowcast_tools.bundle.checker import check
from rowcast_tools.bundle.records import UnsafePlan
from rowcast_tools.bundle.tables import pack_tables
from rowcast_tools.codegen.viper.backend import ViperBackend
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.planning import Planner, Read, Rules, routes_of
from support import corpus
from support.bundles import assert_outputs_match, build
from support.random_layers import conv, image
from support.random_models import inputs_for
from support.special_models import four_bits


def weighty(channels, size=1, stride=1):
    """Its middle layers' weights are about as large as their maps."""
    flow = conv(image(13, 3, 1), 48, activation="RELU")
    flow = conv(flow, channels, size, stride=stride, activation="RELU")
    return conv(conv(flow, 48, 1), 40, 1).to_bytes()


def least(folder, model, cap, **options):
    with pytest.raises(RowcastError, match="does not fit") as refusal:
        build(folder, model, **{cap: 1}, **options)
    return int(re.search(rf"--{cap} (\d+)", str(refusal.value))[1])


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        ((48,), {"board": "pico"}),
        ((44, 3), {"board": "pico2"}),
        ((52, (3, 1)), {"board": "esp32s3"}),
        ((47, 2, (1, 2)), {"kernels": "viper"}),
    ],
)
def test_strips_fit_less_than_passes_and_are_exact(tmp_path, layer, options):
    model = weighty(*layer)
    options |= {"method": "page"}
    without = build(tmp_path, model, arena="min", **options).report
    arena = least(tmp_path, model, "arena", **options)
    assert "stand_ins" not in without and arena < without["arena_bytes"] - 400
    for cap in (arena, arena + 400):
        bundle = build(tmp_path, model, arena=cap, **options)
        assert bundle.report["stand_ins"] and bundle.report["arena_bytes"] <= cap
        assert bundle.report["macs_executed"] == bundle.report["macs"]
        assert_outputs_match(bundle, model, inputs_for(model)[:2])


def test_each_strip_widens_four_bit_weights_again(tmp_path):
    flow = four_bits(conv(image(13, 3, 1), 48), "conv", (48, 3, 3, 48))
    model, options = flow.to_bytes(), {"method": "page"}
    bundle = build(tmp_path, model, arena=least(tmp_path, model, "arena", **options), **options)
    assert bundle.report["stand_ins"] and ["nibbles"] in bundle.manifest["hooks"]
    assert_outputs_match(bundle, model, inputs_for(model)[:2])


def test_a_profile_counts_every_pass_as_its_layer(tmp_path):
    model, options = weighty(48), {"kernels": "viper", "method": "page"}
    whole = profile_bundle(build(tmp_path, model, **options).path)
    arena = least(tmp_path, model, "arena", **options)
    strips = profile_bundle(build(tmp_path, model, arena=arena, **options).path)
    assert sum(layer["cycles"] for layer in strips["layers"]) == strips["kernel_cycles"]
    assert all(
        a["cycles"] <= b["cycles"] for a, b in zip(whole["layers"], strips["layers"], strict=True)
    )


def test_keyword_spotting_keeps_its_quick_kernels_in_12000_bytes(tmp_path):
    model = corpus.model_path("mlperf_kws_int8").read_bytes()
    roomy = build(tmp_path, model, ram="min").report
    bundle = build(tmp_path, model, arena=12_000, ram=roomy["ram_bytes"] + 4000)
    assert bundle.report["planned_cycles"] < 1.4 * roomy["planned_cycles"]
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


@pytest.fixture(scope="module")
def planned():
    graph = import_tflite(weighty(47)).graph
    layers = ViperBackend("armv6m").lower(graph)
    plan = Planner(routes_of(graph, Rules(rereads=True)), layers).smallest
    check(graph, layers, pack_tables(graph, layers, plan), plan.pieces)
    return graph, layers, plan


def with_first_stand_in(plan, **changes):
    first, *others = plan.stand_ins
    return replace(plan, stand_ins=(first._replace(**changes), *others))


def without_step(plan, test):
    at = next(n for n, step in enumerate(plan.steps) if test(step))
    return replace(plan, steps=plan.steps[:at] + plan.steps[at + 1 :])


def in_whole_passes(plan):
    """The first pass runs ahead, over input rows that the others have yet to read."""
    node = plan.stand_ins[0].node
    at, others = plan.steps.index(node), [step for step in plan.steps if step != node]
    return replace(plan, steps=(*others[:at], *[node] * plan.steps.count(node), *others[at:]))


SPOILT = {
    "a stand-in": lambda p: with_first_stand_in(p, first_channel=p.placements[2].pass_channels + 1),
    "does not describe": lambda p: with_first_stand_in(p, channels=1),
    "without its weights": lambda p: without_step(p, lambda s: isinstance(s, Read) and s.is_repeat),
    "loses an earlier pass": lambda p: without_step(p, lambda step: step == len(p.placements)),
    "is overwritten": in_whole_passes,
}


@pytest.mark.parametrize("problem", SPOILT)
def test_spoilt_strips_are_refused(planned, problem):
    graph, layers, plan = planned
    plan = SPOILT[problem](plan)
    with pytest.raises(UnsafePlan, match=problem):
        check(graph, layers, pack_tables(graph, layers, plan), plan.pieces)


def test_the_sequencer_must_not_end_a_pass_in_strips(planned):
    graph, layers, plan = planned
    tables, node = pack_tables(graph, layers, plan), plan.stand_ins[0].node
    data = bytearray(tables.data)
    (buffers,) = struct.unpack_from("<I", data, 4 * layout.TABLES_BUFFERS)
    (record,) = struct.unpack_from("<I", data, buffers + 4 * layout.BUFFER_WORDS * node)
    struct.pack_into("<H", data, record + 2 * layout.NODE_ROWS, 13)
    with pytest.raises(UnsafePlan, match="does not describe"):
        check(graph, layers, replace(tables, data=bytes(data)), plan.pieces)
