"""The decoders that a bundle can hold, and the calls for reading outputs."""

import json
from array import array
from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers
from PIL import Image
from scipy.special import expit, softmax

import rowcast
from model_making.flow import Flow
from model_making.tflite_writer import OperatorSpec
from rowcast.answers import Output, in_frame
from rowcast.classes import top_k
from rowcast.detections import boxes
from rowcast_tools import Options, RowcastError, compile_model, find_objects, run_bundle
from rowcast_tools.ir.graph import Port
from rowcast_tools.reports.heads import known_head
from support import ROOT, corpus
from support.bundles import build
from support.cameras import mirror, on_micropython
from support.command_line import DIGITS, refusal
from support.command_line import rowcast as command
from support.oracle import litert
from support.random_layers import conv

PORTRAIT = "jpeg422_qvga_person.jpg"


class Finished(rowcast.Network):
    """Each output is its stored values, a scale and a zero. The frame is twice the input's size."""

    def __init__(self, *outputs, side=128, decoder=None, labels=b""):
        self._values = [np.asarray(values, np.uint8).tobytes() for values, _, _ in outputs]
        self.outputs = [
            (0, v.size, scale, zero, "int8", (1, *v.shape), 1, v.shape[-1], None, None, 0, 0)
            for v, scale, zero in outputs
        ]
        self.view, self.labels = (side, side, 2, 0, 10, 0, 2, 20), labels
        if decoder:
            self.decoder = decoder, ()

    def stored(self, index):
        return self._values[index]


@pytest.mark.parametrize("count", [1, 256, 601, 1000])
def test_copies_round_as_floats_do(count):
    rng = np.random.default_rng(count)
    for scale, zero in zip(
        [1, 2 - 2**-23, *10 ** rng.uniform(-6, 3, 6)], [0, 255, *range(3, 255, 42)], strict=True
    ):
        stored, scale = rng.permutation(1000)[:count] % 256, np.float32(scale)
        net = Finished((stored, float(scale), zero))
        assert net.output() == array("f", (stored - zero).astype(np.float32) * scale)
        assert net.raw() == array("b", stored - 128)


def test_top_k_finds_labels_and_probabilities():
    stored = np.random.default_rng(0).permutation(250)
    labels = "".join(f"é{each}\n" for each in range(200)).encode() + b"  "
    best = np.argsort(-stored)
    found = top_k(Finished((stored, 0.1, 100), labels=labels), 250, probabilities=True)
    assert [label for label, _ in found] == [f"é{each}" if each < 200 else each for each in best]
    np.testing.assert_allclose([score for _, score in found], softmax(stored * 0.1)[best], 1e-6)
    assert top_k(Finished((np.array([120]), 0.1, 100)), probabilities=True) == [
        (0, pytest.approx(expit(2)))
    ]
    already = Finished((stored, 1 / 256, 0))
    assert top_k(already, probabilities=True) == top_k(already)


def test_the_calls_for_a_decoder_of_ones_own(tmp_path):
    bundle = build(
        tmp_path, mirror((4, 4, 1), 0.5, -28), camera="gray:8x8", pixel_range=(-50, 77.5)
    )
    with rowcast.load(bundle.path) as net:
        net.run(bytes([110] * 64))
        output = Output(net)
        assert (output.scale, output.zero, output.real(output.values()[0])) == (0.5, 100, 5)
        assert output.values().obj is net.arena.obj
        assert in_frame(net, 1, 3) == (2, 6)


def test_blazeface_places_each_anchor_and_its_points():
    scores, fields = np.zeros((896, 1)), np.full((896, 16), 100)
    # Two anchors of column 5 and row 3 in the fine grid, and one of (6, 2) in the coarse one.
    for anchor, score in ((106, 140), (107, 130), (512 + 6 * 22 + 4, 120)):
        scores[anchor], fields[anchor, :6] = score, (102, 99, 120, 110, 104, 97)
    outputs = [
        (fields[:512], 1, 100),
        (scores[:512], 0.1, 100),
        (scores[512:], 0.1, 100),
        (fields[512:], 1, 100),
    ]
    whole = Finished((scores, 0.1, 100), (fields, 1, 100), decoder="blazeface")
    for net in (Finished(*outputs, decoder="blazeface"), whole):
        first, second = net.objects()
        assert first[1:8] == pytest.approx((expit(4), 102, 74, 82, 64, 122, 84))
        assert first.points[:2] == [(106, 70), (98, 76)] and len(first.points) == 6
        assert second[1:4] == pytest.approx((expit(2), 222, 98))
        assert len(net.objects(threshold=0.9, overlap=1)) == 2


@pytest.mark.parametrize(
    "shape, scale", [((1, 1, 12), 0.5), ((4, 3), 0.5), ((4, 2), 0.5), ((8,), 1 / 256)]
)
def test_landmarks_in_pixels_or_fractions(shape, scale):
    stored = np.random.default_rng(0).integers(0, 256, shape)
    points = stored.reshape(4, -1)[:, :2] + (10, 20)
    net = Finished((np.array([120]), 0.1, 100), (stored, scale, 0), decoder="landmarks")
    (found,) = net.objects()
    np.testing.assert_allclose(list(found.points), points)
    assert found[4:8] == pytest.approx((*points.min(0), *points.max(0)))
    assert found.score == pytest.approx(expit(2)) and net.objects(threshold=0.9) == []


def test_a_list_in_pixels_needs_scores_in_percent():
    stored = np.array([[32, 16, 8, 4, 40, 50], [10, 10, 4, 4, 5, 50]])
    (found,) = boxes(Finished((stored, 2, 0)), "yolov5")
    assert found[1:] == pytest.approx((0.8, 138, 84, 122, 76, 154, 92))
    drowned = Finished((stored * [1, 1, 1, 1, 0, 0], 2, 0))
    assert boxes(drowned, "yolov5", full_score=100) == []
    with pytest.raises(rowcast.Error, match="drowns"):
        boxes(drowned, "yolov5")


def test_anchors_in_cells_and_yolov2s_softmax():
    grid = np.full((4, 4, 7), 100)
    grid[..., 4] = 0
    grid[1, 2, 4:] = 130, 110, 120
    net, cells = Finished((grid, 0.1, 100)), [[(0.5, 1.5)]]
    assert boxes(net, "yolov3", cells) == boxes(net, "yolov3", [[(16, 48)]])
    (tiny,), (found,) = (
        boxes(net, "yolov3", cells, anchor_units="pixels"),
        boxes(net, "yolov2", cells),
    )
    assert (tiny.right - tiny.left, found.right - found.left) == (1, 32)
    assert found[:2] == (1, pytest.approx(expit(3) * softmax([1, 2])[1]))


def ssd_model(anchors, **options):
    picture = Flow.start(np.random.default_rng(0).random((4, 1, 8, 8, 3)))
    offsets = conv(picture, 8).reshape(1, 128, 4).dequantize()
    scores = conv(picture, 8).reshape(1, 128, 4)
    scores = scores.then("LOGISTIC", expit(scores.samples), quantization=(1 / 256, -128))
    writer = picture.writer
    inputs = [offsets.tensor, scores.dequantize().tensor, writer.constant(anchors.astype("f4"))]
    outputs = [
        writer.tensor(each, "float32").index for each in ((1, 20, 4), (1, 20), (1, 20), (1,))
    ]
    options |= {"max_detections": 20, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 8.0, "x_scale": 9.0, "h_scale": 4.0, "w_scale": 3.0}
    operator = OperatorSpec(
        "TFLite_Detection_PostProcess", [each.index for each in inputs], outputs
    )
    writer.operators.append(replace(operator, custom_options=bytes(flexbuffers.Dumps(options))))
    return writer.to_bytes(outputs)


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("regular", [False, True])
def test_ssd_agrees_with_the_op_that_it_replaces(tmp_path, by_class, regular):
    rng, middles = np.random.default_rng(1), np.arange(8) / 8 + 1 / 16
    anchors = np.array(
        [(y, x, *size) for y in middles for x in middles for size in ((0.2, 0.3), (0.4, 0.2))]
    )
    anchors[100:] += 0 if regular else rng.random((28, 4)) / 10
    model = ssd_model(anchors, use_regular_nms=by_class)
    (tmp_path / "ssd.tflite").write_bytes(model)
    compile_model(tmp_path / "ssd.tflite", tmp_path / "ssd.rcb")
    tensor = rng.integers(-128, 128, (1, 8, 8, 3), np.int8)
    interpreter = litert(model, tensor)
    places, classes, scores, _ = (
        interpreter.get_tensor(each["index"])[0] for each in interpreter.get_output_details()
    )
    (result,) = run_bundle(tmp_path / "ssd.rcb", [tensor])
    found = np.array(find_objects(result))
    expected = np.column_stack([classes, scores, 8 * places[:, [1, 0, 3, 2]].clip(0, 1)])
    np.testing.assert_allclose(found[:, 1], scores)
    # The op orders equal scores of several classes in its own way, so the last may differ.
    for row in expected[scores > scores[-1]]:
        assert np.abs(found[:, [0, 1, 4, 5, 6, 7]] - row).max(1).min() < 1e-4
    assert (scores > scores[-1]).sum() > 10
    grids = dict(result.bundle.manifest["decoder"][1])["grids"]
    assert len(grids) == (1 if regular else 30)


def test_a_stored_decoder_gives_the_same_on_micropython(tmp_path):
    path = str(tmp_path / "ssd.rcb")
    compile_model(ROOT / "tests/cases/ssd_head.tflite", path, Options(board="unix"))
    program = f"""
import rowcast
with rowcast.load({path!r}) as net:
    net.run(bytes(range(0, 256, 16)))
    answers = [[list(each) for each in net.objects()], list(net.output()), list(net.raw(1))]
"""
    expected = {}
    exec(program, expected)
    found = json.loads(on_micropython(tmp_path, program + "print(answers)"))
    for rows, expected_rows in zip(found, expected["answers"], strict=True):
        assert len(rows) > 1
        np.testing.assert_allclose(rows, expected_rows, atol=1e-6)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"decode": "blazeface"}, "Cannot decode as blazeface"),
        ({"decode": "ssd"}, "has no anchors"),
        ({"decode": "yolov3"}, "with anchors"),
        ({"decode": "yolov3", "anchors": "1,2,3,4,5,6"}, "check the anchors"),
        ({"anchors": "10,10"}, "--anchors needs --decode"),
        ({"decode": "centroids", "by_rows": ("output0",)}, "--by-rows"),
    ],
)
def test_a_decoder_that_cannot_work_is_refused_when_compiling(tmp_path, options, message):
    with pytest.raises(RowcastError, match=message):
        build(tmp_path, mirror((4, 4, 3)), **options)


def test_ram_counts_the_decoder(tmp_path):
    plain, decoded = (
        build(tmp_path, mirror((4, 4, 3)), decode=each) for each in (None, "centroids")
    )
    assert decoded.report["ram"]["code"] > plain.report["ram"]["code"] + 4000


def test_run_aims_the_warp_and_shows_the_region(tmp_path):
    graph = mirror((8, 8, 1))
    graph = replace(graph, outputs=(Port("", 1, (1, 8, 8, 1), "int8"),))
    bundle = build(tmp_path, graph, camera="gray:64x48", warp=True, decode="centroids").path
    frame = np.zeros((48, 64), np.uint8)
    frame[8:12, 52:56] = 255
    Image.fromarray(frame).save(photo := tmp_path / "spot.png")
    shown = ("--draw", tmp_path, "--save-input", tmp_path, "--json")
    (entry,) = command("run", bundle, photo, "--aim", "52,12,16,16,90", *shown)["results"]
    (found,) = entry["objects"]
    assert (found["x"], found["y"], found["points"]) == (pytest.approx(54), pytest.approx(10), [])
    np.testing.assert_allclose(entry["region"], [(60, 4), (60, 20), (44, 20), (44, 4)])
    np.testing.assert_array_equal(
        Image.open(entry["saved_input"]), np.squeeze(entry["outputs"]) + 128
    )
    assert (np.array(Image.open(entry["drawn"])) == (255, 214, 10)).all(2).any()
    assert "above zero" in refusal("run", bundle, photo, "--aim", "1,1,0")
    command("compile", DIGITS, "-o", bundle)
    assert "--warp" in refusal("run", bundle, photo, "--aim", "1,1,8")


def report_of(side, *outputs):
    """Each output is a shape, and the least and the greatest value that it can hold."""
    ports = [
        {
            "shape": [1, *shape],
            "scale": (high - low) / 255,
            "zero_point": -128 - low * 255 / (high - low),
            "axes": {"rows": 1, "columns": 2} if len(shape) == 3 else {},
        }
        for shape, low, high in outputs
    ]
    return {"outputs": ports, "frames": {"picture": [side, side, 3]}}


@pytest.mark.parametrize(
    "report, decoder",
    [
        (report_of(192, ((2016, 1), -90, 9), ((2016, 18), -50, 200)), "blazeface"),
        (report_of(192, ((1, 1, 1404), -28, 190), ((1, 1, 1), -10, 16)), "landmarks"),
        (report_of(192, ((12, 12, 30), -35, 9)), "yolov2"),
        (report_of(96, ((567, 6), -3, 880)), "yolov5"),
        (report_of(192, ((84, 756), 0, 1)), "yolov8"),
        (report_of(96, ((12, 12, 2), 0, 1)), "centroids"),
        (report_of(224, ((1000,), -12, 17)), None),
        (report_of(96, ((96, 96, 21), -20, 20)), None),
    ],
)
def test_known_heads(report, decoder):
    head = known_head(report)
    assert (head and head.decoder) == decoder


def test_a_real_detector_is_named_and_has_no_top_class(tmp_path):
    model, bundle = corpus.model_path("sscma_yolov5_face96_int8"), tmp_path / "net.rcb"
    photo = corpus.folder("frames") / PORTRAIT
    command("compile", model, "-o", bundle)
    printed = " ".join(command("run", bundle, photo).split())
    assert "--decode yolov5" in printed and "Top" not in printed
    (face,) = command("run", bundle, photo, "--decode", "yolov5", "--json")["results"][0]["objects"]
    assert (face["x"], face["y"]) == pytest.approx((41, 31), abs=4)
