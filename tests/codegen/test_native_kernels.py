"""Native code equals TFLite Micro on every back end, in every style."""

from dataclasses import replace

import numpy as np
import pytest

from rowcast import layout, viper
from rowcast.kernels.scaling import LINE_BYTES, Output, factor_of, requantize_by
from rowcast_tools import load_board
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.codegen.native.microkernels import choice
from rowcast_tools.compiler import pipeline as compiler
from rowcast_tools.ir.layer import ConvolutionSpec
from rowcast_tools.ir.ops.scaling_lines import fit_lines, line_records
from rowcast_tools.ir.scaling import Scaling
from support import corpus
from support.bundles import assert_layers_match, assert_outputs_match, build
from support.random_layers import conv, depthwise, image
from support.random_models import EDGE_MODELS, inputs_for, random_model
from support.rotation import in_rotation

CORES = ("cortex-m0plus", "cortex-m3", "cortex-m4", "rv32imc", "xtensa")
BOARDS = ("pico", "pyboard", "pico2-riscv", "esp32")


@pytest.fixture
def board(monkeypatch):
    """A board with that core, which is offered only that style of code."""

    def make(core, style=Style.TRANSFORMED):
        monkeypatch.setattr(compiler, "backends_for", lambda *_: [NativeBackend(core, style)])
        return replace(load_board("pico"), core=core, heap_bytes=1 << 22)

    return make


@pytest.mark.parametrize(("name", "core"), in_rotation(EDGE_MODELS, CORES, 3))
def test_edge_shapes(tmp_path, board, name, core):
    assert_layers_match(tmp_path, EDGE_MODELS[name](), board=board(core))


@pytest.mark.parametrize("style", Style)
@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("seed", range(6))
def test_random_graphs(tmp_path, board, seed, core, style):
    seed = (seed * len(CORES) + CORES.index(core)) * len(Style) + list(Style).index(style)
    settings = {"check_alignment": True, "ram": 0x8000_0000}
    options = {"board": board(core, style), "ram": "min", "weights": ("file", "mapped")[seed % 2]}
    assert_layers_match(tmp_path, random_model(seed), settings=settings, inputs=3, **options)


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("width", [*range(1, 14), 17, 25])
def test_widths_and_channels_around_every_microkernel_edge(tmp_path, board, width, core):
    rng = np.random.default_rng(width)
    flow = image(3, width, int(rng.integers(1, 6)))
    for size in (3, 1, 1):
        flow = conv(flow, int(rng.choice([2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 16, 25])), size)
    flow = depthwise(depthwise(flow, 3), int(rng.choice([2, 3, 5])), stride=int(rng.integers(1, 4)))
    options = {"board": board(core, Style.SPECIALISED), "ram": "min"}
    assert_layers_match(tmp_path, flow.to_bytes(), inputs=2, **options)


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("width", [4, 5, 7, 8, 9, 12, 14, 16, 19, 33])
def test_winograd_microkernels(tmp_path, board, monkeypatch, width, core):
    """Every size of microkernel, with the weights that make the largest factors."""
    rng = np.random.default_rng(width)
    monkeypatch.setattr(choice._Chooser, "microkernels", lambda *_: ())
    monkeypatch.setattr(choice, "_ADDED_BYTES_PER_PIXEL", 1 << 20)
    flow = image(4, max(width, 5 * (core == "cortex-m0plus")), int(rng.integers(1, 9)))
    for channels in (int(rng.integers(2, 12)), 6):
        size = (channels, int(rng.integers(1, 5)), 3, flow.shape[-1])
        weights = rng.choice(np.array([-128, 127], np.int8), size)
        flow = flow.conv(weights, weight_scale=0.002)
    assert_layers_match(tmp_path, flow.to_bytes(), board=board(core), weights="file", ram="min")


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize(
    "pattern", [[-128], [127], [-128, 127], [127, 1, 127, 1], [64], [-64], [43]]
)
def test_lanes_hold_the_worst_weights_and_inputs(tmp_path, board, pattern, core):
    """The last three patterns fill a group to the brim."""
    weights = np.resize(np.array(pattern, np.int8), (5, 1, 1, 200))
    # So coarse a scale keeps every result inside its range, where an overflow would show.
    flow = image(2, 7, 200).conv(weights, weight_scale=0.01, quantization=(5.0, 0))
    assert_layers_match(tmp_path, flow.to_bytes(), board=board(core))


@pytest.mark.parametrize("exponent", range(-12, -1, 2))
@pytest.mark.parametrize(("zero", "highest"), [(0, 255), (0, 170), (131, 255)])
def test_a_line_equals_the_exact_scaling_for_every_sum(monkeypatch, exponent, zero, highest):
    factors = np.random.default_rng(zero - exponent).uniform(0.5, 1, 4) * 2.0**exponent
    scaling, weights = Scaling.of(factors), np.full((4, 12), 127)
    fields = {layout.OUT_ZERO: zero, layout.OUT_LOWEST: zero, layout.OUT_HIGHEST: highest}
    lines = fit_lines(
        ConvolutionSpec(weights, scaling, np.zeros(4, int), 1, None, None, None, fields)
    )
    sums = np.arange(255 * 12 * 127 + 1)[:, None]
    coarse, fine, offset, limit = lines.T
    found = np.where(sums < limit, sums * coarse + (sums * fine >> 13) + offset >> 24, highest)
    np.testing.assert_array_equal(found, np.minimum(scaling.apply(sums) + zero, highest))
    assert ((limit - 1) * fine < 1 << 32).all()
    records = line_records(lines, np.zeros(4, int))
    monkeypatch.setitem(viper.BUFFERS, 0, memoryview(records.tobytes()))
    output = Output(zero, zero, highest, 0, 0)
    for channel, end in enumerate(limit.tolist()):
        factor = factor_of(channel * LINE_BYTES, by_line=True)
        for total in (-end, -1, *range(0, end, end // 40 + 1), end - 1):
            expected = np.clip(scaling.apply(total)[channel] + zero, zero, highest)
            assert requantize_by(total, 4 * total, factor, output) & 255 == expected


@pytest.mark.parametrize(("name", "board_name"), in_rotation(corpus.MODELS, BOARDS, 2))
def test_real_models(tmp_path, name, board_name):
    model = corpus.model_path(name).read_bytes()
    tensors = corpus.frames_for(model)[:1] or inputs_for(model)[:1]
    assert_outputs_match(build(tmp_path, model, board=board_name), model, tensors)
