"""The ESP32's MAC16 microkernels and zero-overhead loops equal TFLite Micro."""

from dataclasses import replace

import numpy as np
import pytest

from rowcast_tools import disassemble_layer, load_board
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.compiler import pipeline as compiler
from support.bundles import assert_layers_match, build
from support.random_layers import conv, depthwise, image
from support.random_models import EDGE_MODELS, random_model

BOARD = replace(load_board("esp32"), heap_bytes=1 << 22)
# The weights are kept as halves in the first style, and as bytes in the second.
STYLES = (Style.TRANSFORMED, Style.SPECIALISED)


def offer(monkeypatch, style):
    monkeypatch.setattr(compiler, "backends_for", lambda *_: [NativeBackend(BOARD.core, style)])


@pytest.mark.parametrize("name", [*list(EDGE_MODELS)[::9], "window_whole_input"])
def test_edge_shapes(tmp_path, name):
    assert_layers_match(tmp_path, EDGE_MODELS[name](), inputs=2, board=BOARD)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_above_two_gigabytes(tmp_path, monkeypatch, seed):
    offer(monkeypatch, list(Style)[seed % len(Style)])
    settings = {"ram": 0x8000_0000}
    assert_layers_match(tmp_path, random_model(seed), settings=settings, inputs=2, board=BOARD)


@pytest.mark.parametrize("width", [1, 2, 3, 7, 9, 17])
def test_widths_and_depths(tmp_path, monkeypatch, width):
    offer(monkeypatch, STYLES[width // 2 % 2])
    flow = image(3, width, width % 4 + 1)
    for channels, size in ((8, 3), (5, 3), (66, 1), (3, 1)):
        flow = conv(flow, channels, size)
    flow = depthwise(depthwise(flow, 3), 2 + width % 4, stride=1 + width % 3)
    assert_layers_match(tmp_path, flow.to_bytes(), inputs=2, board=BOARD, weights="file", ram="min")


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("depth", [256, 260, 1500])
def test_sums_on_both_sides_of_what_one_word_holds(tmp_path, monkeypatch, depth, width):
    offer(monkeypatch, Style.SPECIALISED)
    weights = np.repeat(np.array([127, -128, 90], np.int8), depth).reshape(3, 1, 1, depth)
    # So coarse a scale keeps every result inside its range, where an overflow would show.
    flow = image(2, width, depth).conv(weights, weight_scale=0.01, quantization=(depth / 30, 0))
    assert_layers_match(tmp_path, flow.to_bytes(), board=BOARD)


@pytest.mark.parametrize("core", ["xtensa", "xtensa-esp32s2", "xtensa-esp32"])
def test_only_a_chip_that_has_them_gets_loops_and_mac16(tmp_path, core):
    model = conv(image(4, 16, 8), 8, 1).to_bytes()
    lines = disassemble_layer(build(tmp_path, model, board=replace(BOARD, core=core)).path, 2)
    names = {line.split()[1].split(".")[0] for line in lines}
    assert "retw" in names
    assert names & {"loop", "mula"} == ({"loop", "mula"} if core == "xtensa-esp32" else set())
