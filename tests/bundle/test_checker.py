"""The checker catches a plan that has been spoilt on purpose."""

import random
from dataclasses import replace

import numpy as np
import pytest

from rowcast import layout
from rowcast.bundle import Bundle
from rowcast_tools import load_board
from rowcast_tools.bundle.checker import check
from rowcast_tools.bundle.container import join_sections
from rowcast_tools.bundle.records import UnsafePlan
from rowcast_tools.bundle.tables import pack_tables
from rowcast_tools.codegen.viper.backend import ViperBackend
from rowcast_tools.compiler import pipeline
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.planning import Planner, Read, Rules, routes_of
from support.bundles import assert_outputs_match, build
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for, random_model, waisted_model

CHANGES = 60


@pytest.fixture(scope="module")
def planned():
    skipped = conv(image(16, 16, 3), 8)
    flow = conv(depthwise(skipped).add(skipped), 4, stride=2)
    graph = import_tflite(dense(conv(flow, 32, stride=2), 40).to_bytes()).graph
    layers = ViperBackend("armv6m").lower(graph)
    return graph, layers, Planner(routes_of(graph, Rules()), layers).smallest


def moved(plan, node, **changes):
    placements = list(plan.placements)
    placements[node] = replace(placements[node], **changes)
    return replace(plan, placements=tuple(placements))


def without_last(plan, kind):
    last = max(index for index, step in enumerate(plan.steps) if isinstance(step, kind))
    return replace(plan, steps=plan.steps[:last] + plan.steps[last + 1 :])


def swapped(plan):
    steps, index = list(plan.steps), plan.steps.index(2)
    steps[index - 1 : index + 1] = steps[index], steps[index - 1]
    return replace(plan, steps=tuple(steps))


SPOILT = {
    "after it is overwritten": lambda p: moved(p, 2, ring_rows=p.placements[2].ring_rows - 1),
    "before it is made": swapped,
    "is overwritten": lambda p: moved(p, 3, ring=p.placements[2].ring),
    "overlaps its output": lambda p: moved(p, 2, scratch=p.placements[2].ring),
    "outside the arena": lambda p: replace(p, pieces=(p.arena_bytes - 4,)),
    "free space": lambda p: moved(p, 1, ring=0),
    "not aligned": lambda p: moved(p, 2, ring=p.placements[2].ring + 1),
    "without its weights": lambda p: without_last(p, Read),
    "runs without": lambda p: moved(p, 2, weights=p.placements[2].weights + 4),
    "last pass is missing": lambda p: without_last(p, int),
    "a row too many": lambda p: replace(p, steps=(*p.steps, 1)),
    "does not describe": lambda p: replace(p, counters=p.counters - 8),
}


@pytest.mark.parametrize("rules", [Rules(), Rules(mapped=True), Rules(piece_bytes=6000)])
@pytest.mark.parametrize("limit", [0, 1 << 20])
def test_a_layers_alignment_is_planned_for_and_proved(planned, rules, limit):
    graph, layers, _ = planned
    strict = [replace(layer, alignment=32) for layer in layers]

    def check_plan_for(planned_layers):
        planner = Planner(routes_of(graph, rules), planned_layers)
        plan = planner.within(limit, 0) or planner.smallest
        check(graph, strict, pack_tables(graph, planned_layers, plan), plan.pieces)

    check_plan_for(strict)
    with pytest.raises(UnsafePlan, match="not aligned"):
        check_plan_for(layers)


def test_a_sound_plan_makes_each_row_once(planned):
    graph, layers, plan = planned
    rows = check(graph, layers, pack_tables(graph, layers, plan), plan.pieces)
    assert rows == [node.tensor.shape.height for node in graph.nodes]


@pytest.mark.parametrize("problem", SPOILT)
def test_a_spoilt_plan_is_refused(planned, problem):
    graph, layers, plan = planned
    plan = SPOILT[problem](plan)
    with pytest.raises(UnsafePlan, match=problem):
        check(graph, layers, pack_tables(graph, layers, plan), plan.pieces)


@pytest.mark.parametrize("seed", range(6))
def test_any_changed_field_is_refused_or_harmless(tmp_path, monkeypatch, seed):
    rng, checked = random.Random(seed), []
    monkeypatch.setattr(pipeline, "check", lambda *given: checked.extend(given) or check(*given))
    model = (random_model, waisted_model)[seed % 2](seed)
    board = replace(load_board("pico"), clock_mhz=rng.choice([2, 125]))
    options = {"weights": rng.choice(["file", "mapped"]), "pieces": rng.choice([None, 4000])}
    bundle = build(tmp_path, model, board=board, kernels="viper", ram="min", **options)
    graph, layers, tables, pieces = checked
    original = Bundle(bundle.path.read_bytes())
    sections = {index: bytes(original.section(index)) for index in range(layout.SECTIONS)}
    refused = 0
    for _ in range(CHANGES):
        fields = np.frombuffer(tables.data, "<u2").copy()
        index = rng.randrange(len(fields))
        fields[index] = (int(fields[index]) + rng.choice([1, 4, 64, -4, -1])) & 0xFFFF
        try:
            check(graph, layers, replace(tables, data=fields.tobytes()), pieces)
        except UnsafePlan:
            refused += 1
            continue
        bundle.path.write_bytes(join_sections(sections | {layout.SECTION_TABLES: fields.tobytes()}))
        assert_outputs_match(bundle, model, inputs_for(model)[:1])
    assert refused > CHANGES / 2
