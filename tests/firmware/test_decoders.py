"""The decoders agree with numpy and SciPy, in CPython and on MicroPython."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

import rowcast
from rowcast.classes import top_k
from rowcast.detections import boxes
from rowcast.format1 import record_of
from rowcast.heat_maps import HeatMap, centroids
from rowcast_tools import run_benchmark
from rowcast_tools.ir.graph import Node, Port
from rowcast_tools.ir.ops.elementwise import Reshape
from rowcast_tools.ir.tensors import Shape, Tensor
from support.bundles import build
from support.cameras import mirror, on_micropython

ANCHORS = [[(30, 40), (70, 50)], [(10, 14), (23, 27)]]
VIEW = (96, 64, 1, 0, 0, 0, 1, 0)


def finished(*outputs, scale=1 / 256, zero=0):
    """A network whose outputs hold these stored bytes."""
    entries = [(0, each.size, scale, zero, "int8", (1, *each.shape)) for each in outputs]
    return SimpleNamespace(
        outputs=list(map(record_of, entries)),
        stored=lambda index: outputs[index].astype(np.uint8).tobytes(),
        label=int,
        labels=b"",
        view=VIEW,
    )


def assert_same(found, expected):
    def ordered(rows):
        return np.array(sorted(np.round(rows, 6).tolist()))

    assert len(expected) > 1
    np.testing.assert_allclose(ordered(found), ordered(expected), atol=1e-5)
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)


@pytest.mark.parametrize("count", [0, 1, 5, 2000])
@pytest.mark.parametrize("order", [lambda values: values, np.sort])
def test_top_k_is_a_stable_sort(count, order):
    values = order(np.random.default_rng(0).integers(0, 256, 1001))
    best = np.argsort(-values, kind="stable")[:count]
    assert top_k(finished(values), count) == list(zip(best, values[best] / 256, strict=True))


@pytest.mark.parametrize("seed", range(8))
def test_centroids_are_those_of_connected_regions(seed):
    heat = np.random.default_rng(seed).integers(0, 256, (16, 12, 3))
    threshold, expected = (0.55, 0.8)[seed % 2], []
    for number in (1, 2):
        plane = heat[..., number]
        regions, _ = ndimage.label(plane / 256 >= threshold, np.ones((3, 3)))
        for region, (rows, columns) in enumerate(ndimage.find_objects(regions), 1):
            y, x = ndimage.center_of_mass(plane, regions, region)
            edges = (8 * columns.start, 4 * rows.start, 8 * columns.stop, 4 * rows.stop)
            peak = plane[regions == region].max() / 256
            expected.append((number, peak, 8 * (x + 0.5), 4 * (y + 0.5), *edges))
    found = centroids(finished(heat), threshold)
    assert_same(found, expected)
    assert centroids(finished(heat.transpose(2, 0, 1)), threshold, channels_first=True) == found
    assert centroids(finished(heat), threshold, limit=2) == found[:2]
    by_rows = HeatMap(finished(heat), threshold)
    for row in [*range(5), *range(16)]:  # the first frame is cut short
        by_rows.add_row(row, heat[row].astype(np.uint8).tobytes())
    assert by_rows.objects() == found


def suppressed(rows, threshold=0.25, overlap=0.45):
    """Each row is x, y, width and height in pixels, then a score for each class."""
    rows = rows[rows[:, 4:].max(1) >= threshold]
    rows = rows[np.argsort(-rows[:, 4:].max(1))]
    numbers, scores = rows[:, 4:].argmax(1), rows[:, 4:].max(1)
    lows, highs = rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2
    shared = (np.minimum(highs, highs[:, None]) - np.maximum(lows, lows[:, None])).clip(0).prod(2)
    areas = rows[:, 2:4].prod(1)
    clashes = (shared > overlap * (areas + areas[:, None] - shared)) & (numbers == numbers[:, None])
    kept = []
    for index in range(len(rows)):
        kept += [] if clashes[index, kept].any() else [index]
    assert len(kept) < len(rows)
    lows, highs = lows.clip(0, VIEW[:2]), highs.clip(0, VIEW[:2])
    return np.column_stack([numbers, scores, (lows + highs) / 2, lows, highs])[kept]


@pytest.mark.parametrize("head", ["yolov3", "yolov5"])
def test_boxes_from_grids_of_logits(head):
    rng = np.random.default_rng(1)
    grids, rows = [rng.integers(80, 170, (*size, 2, 8)) for size in ((4, 6), (8, 12))], []
    for grid, anchors in zip(grids, ANCHORS, strict=True):
        logits = (grid - 128) * 0.04
        odds, cells = expit(logits), np.dstack(np.indices(grid.shape[:2])[::-1])[:, :, None]
        if head == "yolov3":
            middles, sizes = odds[..., :2], np.exp(logits[..., 2:4])
        else:
            middles, sizes = 2 * odds[..., :2] - 0.5, (2 * odds[..., 2:4]) ** 2
        parts = [
            (cells + middles) * 64 / len(grid),
            sizes * anchors,
            odds[..., 4:5] * odds[..., 5:],
        ]
        rows.append(np.concatenate(parts, 3).reshape(-1, 7))
    maps = [grid.reshape(*grid.shape[:2], -1) for grid in grids]
    found = boxes(finished(*maps, scale=0.04, zero=128), head, ANCHORS, limit=500)
    assert_same(found, suppressed(np.vstack(rows)))
    planes = finished(*(each.transpose(2, 0, 1) for each in maps), scale=0.04, zero=128)
    assert boxes(planes, head, ANCHORS, limit=500, channels_first=True) == found
    by_anchor = finished(*(grid.transpose(2, 0, 1, 3) for grid in grids), scale=0.04, zero=128)
    assert boxes(by_anchor, head, ANCHORS, limit=500) == found


@pytest.mark.parametrize("head", ["yolov5", "yolov8"])
def test_boxes_that_the_model_decoded(head):
    rng = np.random.default_rng(2)
    stored = rng.integers(30, 200, (55, 8))
    stored[:, 4] = rng.permutation(55) + 200  # no two scores tie
    stored[:, [4, 6]] = np.where(rng.random((55, 1)) < 0.5, stored[:, [4, 6]], stored[:, [6, 4]])
    reals = stored / 256
    scores = reals[:, 4:5] * reals[:, 5:] if head == "yolov5" else reals[:, 4:]
    expected = suppressed(np.hstack([reals[:, :4] * (VIEW[:2] * 2), scores]))
    assert_same(boxes(finished(stored if head == "yolov5" else stored.T), head), expected)


def test_the_limit_counts_objects_and_not_their_candidates():
    stored = np.array(
        [
            (16 + 30 * each, 128, 20 + twin % 3, 40, 250 - 20 * each - twin)
            for each in range(8)
            for twin in range(12)
        ]
    )
    found = boxes(finished(stored), "yolov5")
    assert [each.score * 256 for each in found] == list(range(250, 90, -20))
    assert boxes(finished(stored), "yolov5", limit=3) == found[:3]
    assert boxes(finished(stored), "yolov5", limit=0) == []
    twins = finished(stored[:1].repeat(200, 0))
    assert len(boxes(twins, "yolov5", overlap=1.1, limit=500)) == 200


@pytest.mark.parametrize(
    "decode, shape, message",
    [
        (centroids, (10,), "is not a map"),
        (lambda net: centroids(net, index=1), (4, 4, 2), "there is no output 1"),
        (lambda net: boxes(net, "yolov3"), (4, 4, 18), "yolov3 with anchors"),
        (lambda net: boxes(net, "yolov5"), (4, 4, 18), "give anchors"),
        (lambda net: boxes(net, "yolov3", ANCHORS), (4, 4, 15), "check the anchors"),
    ],
)
def test_an_output_of_the_wrong_kind(decode, shape, message):
    with pytest.raises(rowcast.Error, match=message):
        decode(finished(np.zeros(shape)))


@pytest.mark.parametrize("framing", ["crop", "fit", "stretch"])
@pytest.mark.parametrize(
    "rotate, flip", [("0", None), ("90", None), ("180", "vertical"), ("270", "horizontal")]
)
def test_positions_are_the_cameras(tmp_path, framing, rotate, flip):
    frame = np.zeros((36, 60), np.uint8)
    frame[10:22, 22:34] = 255
    options = {"framing": framing, "rotate": rotate, "flip": flip, "scaler": "area"}
    bundle = build(tmp_path, mirror((12, 16, 1)), camera="gray:60x36", crop="4,2,54,32", **options)
    with rowcast.load(bundle.path) as net:
        net.run(frame)
        (found,) = centroids(net, 0.01)
    assert (found.x, found.y) == pytest.approx((28, 16), abs=0.3)
    assert found[4:] == pytest.approx((22, 10, 34, 22), abs=4.5)


def test_micropython_gives_the_same_answers(tmp_path):
    graph = mirror((8, 28, 3), 0.04, 0)
    head = Node("head", Reshape(), (1,), Tensor(Shape(8, 6, 14), 0.04, 0))
    graph = replace(
        graph, nodes=(*graph.nodes, head), outputs=(Port("", 2, (1, 8, 6, 14), "int8"),)
    )
    bundle = build(tmp_path, graph, board="unix", kernels="viper")
    program = f"""
import rowcast
from rowcast.classes import top_k
from rowcast.detections import boxes
from rowcast.heat_maps import centroids
with rowcast.load({str(bundle.path)!r}) as net:
    net.run({np.random.default_rng(0).bytes(8 * 28 * 3)!r})
    answers = [top_k(net), centroids(net, 4.5), boxes(net, "yolov5", {ANCHORS[1:]})]
answers = [[list(each) for each in rows] for rows in answers]
"""
    expected = {}
    exec(program, expected)
    found = json.loads(on_micropython(tmp_path, program + "print(answers)"))
    for rows, expected_rows in zip(found, expected["answers"], strict=True):
        assert len(rows) > 1
        np.testing.assert_allclose(rows, expected_rows, atol=1e-6)


def test_the_benchmark_runs_every_case_on_a_board(port):
    rows = run_benchmark(parts=["decoders"], port=port)["decoders"]
    assert {row["case"].split()[0].strip(":") for row in rows} == {
        *("top_k", "raw", "output", "centroids", "yolov3", "yolov5", "yolov8", "warp")
    }
    assert all(row["ms"] > 0 for row in rows)
