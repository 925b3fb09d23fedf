"""A chain runs within the layer before it, and the results stay TFLite Micro's."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import rowcast
from rowcast_tools import RowcastError, load_board, profile_bundle
from rowcast_tools.commands.disassemble import disassemble_layer
from rowcast_tools.compiler import folding, search, squeezing
from rowcast_tools.planning import Part
from support import flow_ops as ops
from support import state_ops
from support.bundles import assert_outputs_match, build
from support.racing import RacingEngine
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for, spelled_prelu
from support.special_models import four_bits

BOARDS = ("pico", "pico2", "pico2-riscv", "esp32", "esp32s3")


def blocks(side=6, channels=8):
    """Each kind of layer, and each kind of chain with the layer's row on either side."""
    flow = ops.unary(conv(image(side, side, 1), channels), "TANH")
    flow = flow.add(conv(flow, channels, 1))
    flow = ops.binary("SUB", depthwise(flow), flow)
    flow = spelled_prelu(flow.add(conv(flow, channels)), np.linspace(-0.3, 1.2, channels))
    return ops.unary(dense(flow.reshape(1, -1), 5), "LOGISTIC")


def wide(channels=44):
    """Its largest layer has many blocks of channels, and its chain has a table for each."""
    flow = conv(image(4, 5, 1), channels, 1)
    return spelled_prelu(flow.add(conv(flow, channels)), np.linspace(-0.3, 1.2, channels))


def residuals(count=3):
    flow = conv(image(8, 8, 1), 8)
    for _ in range(count):
        flow = flow.add(conv(flow, 8))
    return dense(flow.reshape(1, -1), 60)


def folds(bundle):
    labels = (layer["op"] for layer in bundle.report["layers"])
    return [label for label in labels if re.match(r"(conv|depthwise) \S+,", label)]


@pytest.fixture
def always(monkeypatch):
    """Takes the folds even where they save nothing."""
    monkeypatch.setattr(folding, "_is_no_worse", lambda *_: True)


@pytest.fixture
def plans(monkeypatch):
    chosen = []

    def noting(apart, budget):
        chosen.append(folding.with_folds(apart, budget))
        return chosen[-1]

    monkeypatch.setattr(search, "with_folds", noting)
    return chosen


@pytest.mark.parametrize("board", BOARDS)
def test_every_target_folds_every_kind(tmp_path, always, board):
    model = blocks().to_bytes()
    bundle = build(tmp_path, model, board=board)
    assert folds(bundle) == [
        "conv 3x3/1, lookup",
        "conv 1x1/1, add",
        "depthwise 3x3/1, subtract",
        "conv 3x3/1, add, lookup",
        "conv 6x6/1, lookup",
    ]
    assert_outputs_match(bundle, model, inputs_for(model)[:2])
    code = bundle.report["code"]
    for layer, routine in list(zip(bundle.report["layers"], code["layers"], strict=True))[2:]:
        last_address = disassemble_layer(bundle.path, layer["number"])[-1].split()[0]
        assert code["routines"][routine][1] - int(last_address, 16) < 8


@pytest.mark.parametrize("options", [{}, {"ram": "min"}, {"arena": "min"}, {"cores": 2}], ids=str)
def test_folds_are_never_slower_or_larger(tmp_path, request, options):
    model = residuals().to_bytes()
    folded = build(tmp_path, model, **options)
    request.getfixturevalue("unfolded")
    apart = build(tmp_path, model, "apart.rcb", **options)
    assert not folds(apart)
    assert folds(folded) or "arena" in options  # There, an addition in place saves a row.
    for size in ["ram_bytes"] + ["arena_bytes"] * ("arena" in options):
        assert folded.report[size] <= apart.report[size]
    assert profile_bundle(folded.path)["cycles"] <= profile_bundle(apart.path)["cycles"]


@pytest.mark.parametrize("board", BOARDS)
def test_the_last_pass_runs_the_chain(tmp_path, always, board):
    model = wide().to_bytes()
    bundle = build(tmp_path, model, board=board, ram="min")
    assert folds(bundle) == ["conv 3x3/1, add, lookup"]
    assert bundle.report["segments"][-1]["pass_channels"]
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


@pytest.mark.parametrize("weights", ["file", "mapped"])
def test_the_last_part_of_a_split_unit_runs_the_chain(tmp_path, always, plans, weights):
    model, board = wide().to_bytes(), replace(load_board("pico"), clock_mhz=30)
    bundle = build(tmp_path, model, board=board, weights=weights, method="band", call_ms=5)
    assert folds(bundle) == ["conv 3x3/1, add, lookup"]
    assert any(isinstance(step, Part) and step.skipped_channels for step in plans[-1].plan.steps)
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


@pytest.mark.parametrize("side", [5, 8])
def test_each_core_finishes_its_own_rows(tmp_path, always, side):
    model = blocks(side).to_bytes()
    bundle, outputs = build(tmp_path, model, cores=2), []
    assert folds(bundle)
    assert_outputs_match(bundle, model, inputs_for(model)[:1])
    for engine in (None, RacingEngine):
        with rowcast.load(bundle.path, engine=engine) as net:
            net.run(bytes(range(net.frame_bytes)))
            outputs.append(bytes(net.raw()))
    assert outputs[0] == outputs[1]


def test_each_tile_has_its_folds(tmp_path, always):
    flow = ops.unary(conv(image(12, 40, 1), 32, 1), "TANH")
    model = conv(flow.add(depthwise(flow)), 2, 1, stride=2).to_bytes()
    least = build(tmp_path, model, arena="min").report["arena_bytes"]
    bundle = build(tmp_path, model, arena=least * 3 // 4)
    assert bundle.report["plan"]["tiles"]
    assert folds(bundle).count("depthwise 3x3/1, add") > 1
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


def test_a_layer_that_something_else_needs_stays(tmp_path, always):
    source = conv(image(6, 6, 1), 8, 1)
    inner = conv(source, 8)
    last, name = source.add(inner), inner.tensor.name
    model, both = last.to_bytes(), last.to_bytes(inner)
    assert folds(build(tmp_path, model, by_rows=(last.tensor.name,)))
    assert folds(build(tmp_path, model, rings=(f"{source.tensor.name}=5",)))
    for options in ({"rings": (f"{name}=2",)}, {"by_rows": (name,)}, {"kernels": "viper"}):
        assert not folds(build(tmp_path, model, **options))
    assert_outputs_match(build(tmp_path, model, tap=(name,)), both, inputs_for(both)[:1])
    twice = last.add(inner).to_bytes()
    assert not folds(build(tmp_path, twice))


def test_state_may_be_the_other_source(tmp_path, always):
    flow = state_ops.echoed(conv(image(4, 4, 1), 4))
    model = flow.add(conv(flow, 4)).to_bytes()
    bundle = build(tmp_path, model)
    assert folds(bundle)
    assert_outputs_match(bundle, model, inputs_for(model))


def test_folded_weights_stay_at_four_bits(tmp_path, always):
    model = ops.unary(four_bits(image(4, 4, 16), "conv", (32, 3, 3, 16)), "TANH").to_bytes()
    bundle = build(tmp_path, model)
    assert folds(bundle)
    assert ["nibbles"] in bundle.manifest["hooks"]
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


def test_the_least_budget_counts_what_folds_save(tmp_path, monkeypatch):
    """Tiles, strips and plain layers would save more, so it has none."""
    monkeypatch.setattr(squeezing, "_pairs", lambda _: [])
    banded = partial(build, tmp_path, residuals(1).to_bytes(), method="band")
    least = banded(ram="min")
    assert folds(least)
    assert folds(banded(ram=least.report["ram_bytes"]))
    with pytest.raises(RowcastError, match=f"--ram {least.report['ram_bytes']} "):
        banded(ram=1000)
