"""The microkernels that skip zeros, or keep whole sums in lanes, equal TFLite Micro."""

from dataclasses import replace

import numpy as np
import pytest

from model_making.flow import Flow
from rowcast_tools import load_board, profile_bundle
from rowcast_tools.codegen.native import backend
from rowcast_tools.codegen.native.backend import NativeBackend, Style
from rowcast_tools.codegen.native.microkernels import choice, skipping_choice, sweeping
from rowcast_tools.codegen.native.microkernels.chained_pixels import chained_microkernels
from rowcast_tools.codegen.native.microkernels.lane_scaling import fit_lanes
from rowcast_tools.codegen.native.microkernels.packings import Chain, MirroredQuad, Quad, Triple
from rowcast_tools.codegen.native.microkernels.sparse import SparsePixels, sparse_microkernels
from rowcast_tools.compiler import pipeline
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.passes.zeros import with_zero_shares
from support.bundles import assert_layers_match, build
from support.random_layers import conv, depthwise, filters, image

PACKINGS = [
    ("cortex-m0plus", MirroredQuad),
    *(("rv32imc", packing) for packing in (Chain, Triple, Quad)),
    ("cortex-m3", Quad),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Compares every layer on that core, and returns the microkernels that were compiled."""
    used, compiled = [], backend._compile

    def spy(function, isa, unrolls, constants, arguments):
        used.extend(value for name, value in arguments if name == "microkernel")
        return compiled(function, isa, unrolls, constants, arguments)

    def check(flow, core, room=None, **options):
        offered = [NativeBackend(core, Style.TRANSFORMED, room)]
        monkeypatch.setattr(pipeline, "backends_for", lambda *_: offered)
        monkeypatch.setattr(backend, "_compile", spy)
        board = replace(load_board("pico"), core=core, heap_bytes=1 << 22)
        settings = {"check_alignment": True}
        assert_layers_match(tmp_path, flow.to_bytes(), board=board, settings=settings, **options)
        return used

    return check


def always_skip(monkeypatch, kind):
    packings = skipping_choice._Chooser._packings

    def only(chooser):
        return (each for each in packings(chooser) if type(each[0]) is kind)

    monkeypatch.setattr(skipping_choice._Chooser, "_packings", only)
    for name in ("_WORTHWHILE", "_MOST_SLOWDOWN", "_ADDED_BYTES"):
        monkeypatch.setattr(skipping_choice, name, 1 << 20)
    monkeypatch.setattr(skipping_choice, "_FEWEST_ZEROS", 0)


def always_chain_pixels(monkeypatch, pixels):
    def only(chooser, size):
        return chained_microkernels(chooser.blocks(1, 1), chooser.core, size * (size == pixels))

    monkeypatch.setattr(choice._Chooser, "microkernels", only)
    monkeypatch.setattr(choice._Chooser, "winograd_microkernels", lambda _: ())
    monkeypatch.setattr(skipping_choice, "_FEWEST_ZEROS", 2)


def brimful(depth, width):
    """Its sums reach the ends of their range when every input is highest.

    The bias cancels those sums, and the scale is 1, so that any wrong bit shows.
    """
    signs = np.random.default_rng(depth).integers(2, size=13)
    weights = np.repeat(np.where(signs, 127, -128).astype(np.int8), depth).reshape(13, 1, 1, depth)
    bias = (np.arange(13) - 255 * weights.sum(axis=(1, 2, 3), dtype=int)).astype(np.int32)
    flow = Flow.start(np.random.default_rng(0).uniform(0, 255, (4, 1, 2, width, depth)))
    assert flow.quantization[1] == -128
    scale = 2 * flow.quantization[0] / 1.99
    return flow.conv(weights, bias, weight_scale=1.0, quantization=(scale, 0))


@pytest.mark.parametrize(("core", "kind"), PACKINGS)
@pytest.mark.parametrize("seed", range(2))
def test_skipping_in_every_shape(run, monkeypatch, seed, core, kind):
    always_skip(monkeypatch, kind)
    rng = np.random.default_rng([seed, PACKINGS.index((core, kind))])
    flow = image(5, int(rng.integers(1, 8)), int(rng.integers(2, 9)))
    for size, activation in ((1, "RELU"), (3, "RELU6"), (1, "RELU"), ((2, 3), "NONE")):
        step = {str(rng.choice(["stride", "dilation"])): int(rng.integers(1, 3))}
        flow = conv(flow, int(rng.integers(2, 36)), size, activation=activation, **step)
    used = run(flow, core, ram="min" if seed else None, inputs=2, room=None if seed else 1 << 20)
    assert [type(each.packing) for each in used[:4]] == [kind] * 4


@pytest.mark.parametrize(("kind", "outputs"), [(Triple, 128), (Quad, 49)])
def test_a_short_last_block_has_code_of_its_own(run, monkeypatch, kind, outputs):
    always_skip(monkeypatch, kind)
    flow = depthwise(conv(image(3, 27, 20), outputs, 1, activation="RELU"), 3, stride=(1, 1))
    assert run(flow, "rv32imc", room=1 << 20, inputs=2, cores=2)[0].rest


@pytest.mark.parametrize(
    ("core", "kind", "depth"),
    [
        ("cortex-m0plus", MirroredQuad, 257),
        ("rv32imc", Triple, 64),
        ("rv32imc", Quad, 514),
        *(("rv32imc", Chain, depth) for depth in (4, 8, 16, 32, 64, 128, 257)),
    ],
)
def test_skipping_with_the_largest_sums_that_fit(run, monkeypatch, core, kind, depth):
    always_skip(monkeypatch, kind)
    assert type(run(brimful(depth, 1), core)[0].packing) is kind


@pytest.mark.parametrize(
    ("core", "kind", "depth"), [("cortex-m0plus", MirroredQuad, 258), ("rv32imc", Triple, 65)]
)
def test_larger_sums_rule_a_packing_out(run, monkeypatch, core, kind, depth):
    always_skip(monkeypatch, kind)
    assert not hasattr(run(brimful(depth, 1), core)[0], "packing")


@pytest.mark.parametrize(("pixels", "depth"), [(7, 7), (7, 8), (8, 31), (6, 63), (6, 64), (4, 300)])
def test_chained_pixels_with_the_largest_sums(run, monkeypatch, pixels, depth):
    always_chain_pixels(monkeypatch, pixels)
    assert run(brimful(depth, pixels), "rv32imc")[0].pixels == pixels


@pytest.mark.parametrize("core", ["rv32imc", "cortex-m3"])
@pytest.mark.parametrize("width", [3, 7, 8])
def test_chained_pixels_in_every_shape(run, monkeypatch, width, core):
    always_chain_pixels(monkeypatch, 3)
    flow = conv(conv(image(3, width, 3), 10, 3, activation="RELU"), 6, 3, groups=2, dilation=2)
    assert run(conv(flow, 7, 1), core, inputs=2)


@pytest.mark.parametrize("core", ["cortex-m0plus", "rv32imc"])
@pytest.mark.parametrize("width", [3, 8, 9, 13, 33])
def test_sweeping_in_every_shape(run, monkeypatch, width, core):
    monkeypatch.setattr(sweeping, "_MOST_PRODUCTS", (1000, 1000))
    rng = np.random.default_rng(width)
    flow = conv(image(5, width, 1), int(rng.choice([3, 8, 40])), 3, activation="RELU")
    flow = depthwise(flow, 3, activation="RELU6")
    flow = depthwise(flow, (2, int(rng.integers(2, 8))), multiplier=2)
    flow = depthwise(flow, 3, dilation=2, activation="RELU")
    flow = depthwise(flow, 3, stride=2, padding=str(rng.choice(["SAME", "VALID"])))
    used = run(flow, core, ram="min", inputs=3)
    assert any(isinstance(each, sweeping.SweepingMicrokernel) and each.skips_zeros for each in used)


@pytest.mark.parametrize("core", ["rv32imc", "cortex-m4"])
def test_lanes_are_requantised_exactly_at_every_step(run, monkeypatch, core):
    def only(chooser, pixels):
        return sparse_microkernels(chooser.blocks(1, 1), chooser.core, 8)

    monkeypatch.setattr(choice._Chooser, "microkernels", only)
    monkeypatch.setattr(skipping_choice, "_FEWEST_ZEROS", 2)
    flow = pruned(image(8, 32, 12), 24, 1, 0.5, activation="RELU")
    assert run(flow, core, inputs=2)[0].by_lanes
    spec = (
        import_tflite(flow.to_bytes()).graph.lower(NativeBackend(core, Style.TRANSFORMED))[-1].spec
    )
    multiplier, offset, shift, start = fit_lanes(spec, 128, 19).T
    sums = np.arange(-100_000, 100_000)[:, None]
    wanted = spec.scaling.apply(sums + 128 * spec.weights.sum(axis=1) + spec.bias)
    found = ((sums + start) * multiplier >> 32) + offset >> shift
    assert np.array_equal(found.clip(0, 255), wanted.clip(0, 255))


def pruned(flow, outputs, size, share, groups=1, **options):
    given = filters(flow, (outputs, size, size, flow.shape[3] // groups))
    sizes = np.abs(given["weights"])
    given["weights"][sizes < np.quantile(sizes, share)] = 0
    return flow.conv(**given | options)


@pytest.mark.parametrize(
    ("core", "width"), [("cortex-m0plus", 13), ("cortex-m4", 8), ("rv32imc", 7)]
)
def test_pruned_weights_in_every_shape(run, monkeypatch, core, width):
    def only(chooser, pixels):
        return sparse_microkernels(chooser.blocks(1, 1), chooser.core, pixels)

    monkeypatch.setattr(choice._Chooser, "microkernels", only)
    monkeypatch.setattr(choice._Chooser, "winograd_microkernels", lambda _: ())
    monkeypatch.setattr(skipping_choice, "_FEWEST_ZEROS", 2)
    monkeypatch.setattr("rowcast_tools.compiler.forms.simplified", lambda graph, _: graph)
    flow = pruned(image(3, width, 5), 22, 3, 0.5, activation="RELU")
    flow = pruned(flow, 20, 3, 0.7, groups=2, dilation=2)
    flow = pruned(flow, 11, 3, 0.99, activation="RELU")  # It has long gaps, and empty channels.
    used = run(pruned(flow, 3, 1, 0.5, stride=width), core, ram="min", inputs=2)
    assert [type(each) for each in used[:4]] == [SparsePixels] * 4


@pytest.mark.parametrize("board", ["pico", "pico2-riscv"])
def test_pruning_pays(tmp_path, board):
    whole, sparse = (
        profile_bundle(
            build(tmp_path, pruned(image(4, 8, 48), 48, 1, x).to_bytes(), board=board).path
        )
        for x in (0, 0.8)
    )
    assert sparse["layers"][-1]["cycles"] < 0.65 * whole["layers"][-1]["cycles"]


def sparse_model():
    flow = conv(image(6, 6, 8), 96, 1, activation="RELU", bias=np.full(96, -1.0))
    return conv(flow, 64, 1, activation="RELU")


def test_typical_inputs_set_the_share_of_zeros():
    graph = import_tflite(sparse_model().to_bytes()).graph
    given = np.random.default_rng(0).integers(-128, 128, (6, 6, 8), np.int8)
    zeros = np.mean(graph.evaluate(given.tobytes())[-2] == -128)
    assert with_zero_shares(graph, [given]).nodes[-1].op.zero_share == zeros
    assert 0 < with_zero_shares(graph, []).nodes[-1].op.zero_share != zeros


@pytest.mark.parametrize("board", ["pico", "pico2-riscv"])
def test_skipping_pays_and_its_worst_case_is_bounded(tmp_path, monkeypatch, board):
    model = sparse_model().to_bytes()
    skipping = profile_bundle(build(tmp_path, model, board=board).path)
    monkeypatch.setattr(skipping_choice, "_FEWEST_ZEROS", 2)
    plain = profile_bundle(build(tmp_path, model, board=board).path)
    assert plain["worst_cycles"] == plain["cycles"]
    assert skipping["worst_cycles"] <= 1.3 * plain["cycles"]
    if board == "pico":
        assert skipping["cycles"] < 0.8 * plain["cycles"] < skipping["worst_cycles"]
