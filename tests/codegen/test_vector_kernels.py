"""The ESP32-S3's vector code equals TFLite Micro, whatever a layer's shape and numbers."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import rowcast
from rowcast import layout
from rowcast.bundle import Bundle
from rowcast_tools import load_board
from rowcast_tools.codegen.native.vectors import rescaling
from rowcast_tools.codegen.native.vectors.backend import VectorBackend
from rowcast_tools.commands.benchmarking.camera import mirror
from rowcast_tools.commands.disassemble import disassemble_layer
from rowcast_tools.commands.running.local import run_in_emulator
from rowcast_tools.emulator.engine import EmulatedEngine
from rowcast_tools.emulator.processor import Processor
from rowcast_tools.ir.scaling import Scaling
from rowcast_tools.targets.isa.xtensa_vectors import VECTOR_FORMS
from support import corpus, flow_ops
from support.bundles import assert_layers_match, assert_outputs_match, build, open_bundle
from support.random_layers import conv, dense, depthwise, image
from support.random_models import EDGE_MODELS, inputs_for, random_model

S3 = replace(load_board("esp32s3"), heap_bytes=1 << 22)


@pytest.fixture
def always_vectors(monkeypatch):
    """Small test layers would often be quicker as scalar code."""
    monkeypatch.setattr(
        VectorBackend, "_quicker", lambda _, layer, scalar, _least: layer or scalar()
    )


def check(folder, flow, vectorised, **options):
    """`vectorised` is how many layers must have vector code."""
    assert_layers_match(folder, flow.to_bytes(), inputs=2, board=S3, **options)
    assert vector_layers(folder / "net.rcb") == vectorised


def vector_layers(path):
    numbers = [each["number"] for each in open_bundle(path).report["layers"][1:]]
    return sum("ee." in "".join(disassemble_layer(path, number)) for number in numbers)


@pytest.mark.parametrize("name", list(EDGE_MODELS)[::12])
def test_edge_shapes(tmp_path, always_vectors, name):
    assert_layers_match(tmp_path, EDGE_MODELS[name](), inputs=2, board=S3)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs(tmp_path, always_vectors, seed):
    options = {"ram": "min"} if seed % 3 else {}
    options["weights"] = ("file", "mapped")[seed % 2]
    settings = {"ram": 0x8000_0000}
    assert_layers_match(
        tmp_path, random_model(seed), settings=settings, inputs=2, board=S3, **options
    )


@pytest.mark.parametrize("depth", [1, 4, 5, 8, 9, 16, 17, 33, 64, 80, 96, 97, 128, 304, 321, 2300])
def test_every_way_to_hold_and_stream_a_patch(tmp_path, always_vectors, depth):
    flow = conv(
        image(1, 3, depth),
        (3, 8, 10, 12, 17)[depth % 5],
        1,
        activation="RELU" * (depth % 2) or "NONE",
    )
    check(tmp_path, dense(flow, 9), 2)


@pytest.mark.parametrize("seed", range(8))
def test_windows_of_any_shape(tmp_path, always_vectors, seed):
    rng = np.random.default_rng(seed)

    def window():
        spacing = {str(rng.choice(["stride", "dilation"])): int(rng.integers(1, 3))}
        return {"size": tuple(rng.integers(1, 6, 2).tolist()), **spacing}

    flow = image(5, int(rng.choice([2, 7, 41])), int(rng.choice([1, 3, 8])))
    flow = conv(flow, int(rng.choice([2, 6, 12, 16, 18])), **window())
    flow = conv(depthwise(flow, **window()), int(rng.choice([6, 16, 22])), groups=2, **window())
    check(tmp_path, depthwise(flow, **window()), 4, weights=("file", "mapped")[seed % 2])


@pytest.mark.parametrize("channels", [5, 16])
@pytest.mark.parametrize(
    ("kind", "size", "stride"),
    [("MAX", 3, 2), ("MAX", 2, 1), ("AVERAGE", 2, 1), ("AVERAGE", (2, 3), 2)],
)
def test_pools(tmp_path, always_vectors, kind, size, stride, channels):
    flow, padding = image(5, 9, channels), "SAME" if size == 3 else "VALID"
    check(
        tmp_path,
        flow.pool(kind, size, stride, padding, activation="RELU" * (stride - 1) or "NONE"),
        1,
    )


@pytest.mark.parametrize("kind", ["ADD", "SUB"])
@pytest.mark.parametrize(("width", "channels"), [(1, 3), (5, 7), (3, 6), (5, 4), (4, 8)])
def test_sums_of_maps(tmp_path, always_vectors, kind, width, channels):
    flow = image(9, width, channels)
    check(tmp_path, flow_ops.binary(kind, flow, conv(flow, channels, 1)), 2)


@pytest.mark.parametrize("kind", ["ADD", "MUL"])
@pytest.mark.parametrize("channels", [3, 16, 22])
def test_a_map_with_another_and_with_its_own_mean(tmp_path, always_vectors, kind, channels):
    flow = image(6, 5, channels)
    flow = flow_ops.binary("MUL", flow, conv(flow, channels, 1))
    check(tmp_path, flow_ops.binary(kind, flow, flow.mean(1, 2, keep_dims=True)), 4)


@pytest.mark.parametrize("kind", ["MAX", "AVERAGE"])
@pytest.mark.parametrize(("shape", "size"), [((9, 7, 13), (9, 7)), ((20, 3, 8), (20, 1))])
def test_pools_that_take_a_row_at_a_time(tmp_path, always_vectors, kind, shape, size):
    check(tmp_path, conv(image(*shape), shape[2], 1).pool(kind, size, 1, "VALID"), 2)
    assert open_bundle(tmp_path / "net.rcb").report["layers"][-1]["units"] == shape[0]


@pytest.mark.parametrize(("channels", "multiplier"), [(8, 2), (5, 3), (2, 11)])
def test_a_depthwise_multiplier(tmp_path, always_vectors, channels, multiplier):
    check(tmp_path, depthwise(image(4, 9, channels), multiplier=multiplier), 1)


@pytest.mark.parametrize(("width", "by_channel"), [(5, False), (5, True), (60, True), (260, True)])
def test_tables_follow_a_sum(tmp_path, always_vectors, unfolded, width, by_channel):
    flow = image(2, width, 3)
    total = flow_ops.binary("ADD", flow, conv(flow, 3, 1))
    slopes = flow_ops.constant(total, np.array([0.1, -0.3, 0.6]))
    flow = flow_ops.binary("PRELU", total, slopes) if by_channel else flow_ops.unary(total, "TANH")
    model = flow.to_bytes()
    bundle = build(tmp_path, model, board=S3)
    assert bundle.report["layers"][-1]["op"] == "add, lookup"
    assert "ee." in "".join(disassemble_layer(bundle.path, bundle.report["layers"][-1]["number"]))
    assert_outputs_match(bundle, model, inputs_for(model)[:2])


@pytest.mark.parametrize("options", [{}, {"ram": "min"}])
@pytest.mark.parametrize("layer", [partial(conv, outputs=11), depthwise])
def test_weights_of_nine_bits_need_no_second_pass(tmp_path, layer, options):
    flow = layer(image(7, 9, 3, "uint8"), per_channel=False)
    model, results = flow_ops.with_uint8_weights(flow, 120).to_bytes(), []
    for core in ("xtensa", S3.core):
        bundle = build(tmp_path, model, board=replace(S3, core=core), **options)
        frames = [each.tobytes() for each in inputs_for(model)[:2]]
        results.append([bytes(raw[0]) for raw in run_in_emulator(bundle, frames)])
    assert results[0] == results[1]
    assert options or any(each.startswith("idle") for each in bundle.report["code"]["layers"])


@pytest.mark.parametrize("pattern", [[-128], [127], [-128, 127]])
def test_sums_hold_the_worst_weights_and_inputs(tmp_path, always_vectors, pattern):
    """So coarse a scale keeps every result inside its range, and takes a fourth digit."""
    weights = np.resize(np.array(pattern, np.int8), (9, 1, 1, 4000))
    flow = image(1, 2, 4000).conv(weights, weight_scale=0.01, quantization=(200.0, 0))
    check(tmp_path, flow, 1)


@pytest.mark.parametrize("exponent", range(-29, 1))
def test_a_line_equals_the_exact_scaling_at_every_step(exponent):
    """Both only rise, so they are equal everywhere if they are on both sides of each step."""
    fractions = [0.5, 0.75, *np.random.default_rng(-exponent).uniform(0.5, 1, 6)]
    scaling = Scaling.of(np.multiply(fractions, 2.0**exponent))
    levels = np.arange(-255, 256)[:, None]
    low, high = np.full((511, 8), -1 << 29), np.full((511, 8), 1 << 29)
    for _ in range(31):
        reached = scaling.apply(middle := low + high >> 1) >= levels
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    lines = rescaling.lines_of(scaling)
    for sums in (high - 1, high):
        wide = sums.astype(object) * lines.slope + lines.offset - (sums < 0) * lines.drop
        found = wide >> lines.digits * rescaling.DIGIT_BITS
        np.testing.assert_array_equal(found, scaling.apply(sums))


def test_a_factor_above_one_gets_scalar_code(tmp_path, always_vectors):
    weights = np.resize(np.array([1, 0, -1], np.int8), (8, 1, 1, 4))
    check(tmp_path, image(2, 2, 4).conv(weights, weight_scale=3.0, quantization=(0.01, 0)), 0)


@pytest.mark.parametrize("core", ["xtensa", "xtensa-esp32", "xtensa-esp32s2"])
def test_no_other_chip_gets_vector_code(tmp_path, core):
    model = depthwise(conv(image(6, 6, 16), 16)).to_bytes()
    assert vector_layers(build(tmp_path, model, board=S3).path) == 2
    bundle = build(tmp_path, model, board=replace(S3, core=core))
    # The interpreter for such a core faults at any instruction that it lacks.
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


@pytest.mark.parametrize(
    ("camera", "channels", "options"),
    [
        ("gray:41x23", 3, {"framing": "fit", "border": "9", "scaler": "area"}),
        ("uyvy:60x9", 1, {"framing": "stretch", "scaler": "area"}),
        ("rgb565be:70x31", 1, {"flip": "horizontal"}),
        ("rgb565be:70x31", 3, {"scaler": "area"}),
        ("rgb565le:10x7", 3, {"channel_order": "bgr"}),
        ("rgb565be:45x33", 3, {"framing": "fit", "source": "stream"}),
        ("rgb565be:45x33", 3, {"flip": "vertical"}),
        ("rgb565le:45x33", 1, {"rotate": "180", "source": "stream"}),
        ("rgb888:45x33", 3, {"channel_order": "bgr", "scaler": "area"}),
        ("bgr888:70x31", 1, {"scaler": "area"}),
        ("yuyv:46x33", 3, {"yuv_range": "video"}),
        ("uyvy:110x31", 3, {"scaler": "area", "framing": "stretch"}),
    ],
)
def test_frames_scale_as_in_scalar_code(tmp_path, always_vectors, camera, channels, options):
    results = []
    for core in ("xtensa", S3.core):
        board, graph = replace(S3, core=core), mirror((9, 19, channels))
        bundle = build(tmp_path, graph, board=board, camera=camera, **options)
        size = bundle.manifest["frame_bytes"]
        frames = [np.random.default_rng(0).bytes(size), bytes(size), b"\xff" * size]
        results.append([bytes(raw[0]) for raw in run_in_emulator(bundle, frames)])
    assert results[0] == results[1]
    assert vector_layers(bundle.path) == 1


def test_a_misaligned_arena_is_refused(tmp_path, always_vectors, monkeypatch):
    """The chip would round each address down, and give wrong results without a word."""
    bundle = build(tmp_path, conv(image(3, 3, 8), 8).to_bytes(), board=S3, weights="mapped")
    assert Bundle(bundle.path.read_bytes()).locate(layout.SECTION_WEIGHTS)[0] % 16 == 0
    reserve = Processor.reserve
    monkeypatch.setattr(Processor, "reserve", lambda *a, **k: reserve(*a, **k) - 8 * (a[1] == size))
    size = bundle.manifest["arena"]
    with pytest.raises(rowcast.Error, match="to 16 bytes"):
        rowcast.load(bundle.path, engine=partial(EmulatedEngine, core=S3.core))


def test_encodings_are_those_of_espressifs_assembler():
    table = corpus.folder("tools") / "esp32" / "vectors.tsv"
    known = {line.split("\t")[0]: line.split("\t")[1:] for line in table.read_text().splitlines()}
    for (form,) in VECTOR_FORMS.values():
        name, *operands = form.text.replace(",", "").split()
        size, word, roles = known[name]
        zeros = dict.fromkeys(form.operands, 0)
        assert (form.bits, form.encode(zeros)) == (8 * int(size), int(word, 16))
        for operand, role in zip(operands, roles.split(), strict=True):
            for pair in role.partition(":")[2].split(",") * (operand != "0"):
                bit, worth = map(int, pair.split("="))
                fields = {**zeros, operand[-2]: worth}
                assert form.encode(fields) == int(word, 16) | 1 << bit, form.text


def test_a_real_model(tmp_path):
    model = corpus.model_path("mlperf_kws_int8").read_bytes()
    assert_outputs_match(build(tmp_path, model, board="esp32s3"), model, inputs_for(model)[:1])
