"""A camera together with the planner's options, and with each way of driving a network."""

import io

import numpy as np
import pytest
from PIL import Image

import rowcast
from rowcast.detections import boxes
from rowcast.feeding import Feeder
from rowcast.heat_maps import HeatMap
from rowcast.pictures import save_input
from rowcast_tools import RowcastError, find_objects, run_bundle
from rowcast_tools.commands.running.intake import Intake
from support.bundles import build
from support.cameras import mirror, noise, on_micropython
from support.random_layers import conv, depthwise, image

CAMERA = {"camera": "rgb565be:50x38", "pixel_range": "-1,1"}
FRAME = noise("rgb565be", 50, 38)


@pytest.fixture(scope="module")
def model():
    return conv(depthwise(depthwise(conv(image(24, 24, 3), 48, 1), 3), 3), 2, 1).to_bytes()


def output_of(bundle, frame=FRAME):
    (result,) = run_bundle(bundle.path, [frame])
    return result.outputs[0]


def test_frames_are_scaled_to_another_input_size(tmp_path, model):
    bundle = build(tmp_path, model, **CAMERA, input_size="32x16", tap=("camera",))
    (result,) = run_bundle(bundle.path, [FRAME])
    (seen,) = Intake(bundle.report).pictures_seen([FRAME])
    assert (seen.size, result.outputs[0].shape) == ((32, 16), (1, 16, 32, 2))
    np.testing.assert_array_equal(result.outputs[1][0], np.asarray(seen, int) - 128)
    assert bundle.manifest["view"][:2] == [32, 16]


def test_a_warp_keeps_its_view_in_mid_frame_and_takes_no_pushed_rows(tmp_path, model):
    with rowcast.load(build(tmp_path, model, **CAMERA, source="stream", warp=True).path) as net:
        net.run(FRAME)
        expected = net.raw()
        net.start(io.BytesIO(FRAME))
        net.warp.crop(5, 5, 9)
        while not net.step(0):
            pass
        assert net.raw() == expected
        with pytest.raises(rowcast.Error, match="takes no pushed rows"):
            Feeder(net)


def test_several_rows_may_be_pushed_at_once(tmp_path, model):
    with rowcast.load(build(tmp_path, model, **CAMERA, source="stream").path) as net:
        net.run(FRAME)
        expected, feeder = net.raw(), Feeder(net)
        assert [feeder.push(part) for part in (FRAME[:700], FRAME[700:])] == [False, True]
        assert net.raw() == expected


def test_a_turned_buffer_takes_no_page_and_no_stream(tmp_path, model):
    options = {**CAMERA, "arena": "min"}
    upright = build(tmp_path, model, **options).report["arena_bytes"]
    turned = build(tmp_path, model, **options, rotate="90")
    assert turned.report["arena_bytes"] <= upright
    with rowcast.load(turned.path) as net, pytest.raises(rowcast.Error, match="--source stream"):
        net.run(io.BytesIO(FRAME))


def test_an_endless_source_takes_the_models_own_rows(tmp_path, model):
    with pytest.raises(RowcastError, match="Use --source stream"):
        build(tmp_path, model, **CAMERA, source="endless")


@pytest.mark.parametrize(
    "channels, options",
    [
        (1, {"camera": "gray:13x9"}),
        (3, {"camera": "yuyv:20x15", "channel_order": "bgr", "mean": "0.1,0.2,0"}),
        (1, {"camera": "rgb565le:20x15", "warp": True, "contrast": "gamma:2", "std": "0.8"}),
    ],
)
def test_a_board_saves_what_the_model_saw(tmp_path, channels, options):
    model = conv(image(9, 13, channels), 2, 3).to_bytes()
    options = {"pixel_range": "0,1", "board": "unix", **options}
    bundle = build(tmp_path, model, tap=("camera",), **options)
    frame = np.random.default_rng(0).bytes(bundle.manifest["frame_bytes"])
    program = f"""
import rowcast
from rowcast.pictures import save_input
net = rowcast.load("net.rcb")
net.run({frame!r})
save_input(net, "seen.png")
"""
    on_micropython(tmp_path, program)
    (expected,) = Intake(bundle.report).pictures_seen([frame])
    np.testing.assert_array_equal(Image.open(tmp_path / "seen.png"), expected)
    tapped, plain = output_of(bundle, frame), build(tmp_path, model, **options)
    np.testing.assert_array_equal(tapped, output_of(plain, frame))
    with rowcast.load(plain.path) as net, pytest.raises(rowcast.Error, match="--tap camera"):
        save_input(net, tmp_path / "seen.png")


def spot():
    frame = np.zeros((32, 64), np.uint8)
    frame[8:16, 36:44] = 255
    return frame


@pytest.mark.parametrize("options", [{}, {"region": "3,1,5,6"}, {"weights": "mapped"}], ids=str)
def test_positions_survive_a_region_and_row_by_row_output(tmp_path, options):
    bundle = build(
        tmp_path, mirror((8, 8, 1)), camera="gray:64x32", by_rows=("output0",), **options
    )
    (on_host,) = find_objects(next(run_bundle(bundle.path, [spot()])), "centroids")
    assert on_host[2:] == (40, 12, 36, 8, 44, 16)
    with rowcast.load(bundle.path.read_bytes() if "weights" in options else bundle.path) as net:
        heat_map = HeatMap(net)
        net.on_row = lambda index, y, row: heat_map.add_row(y, row)
        net.run(spot())
        assert heat_map.objects() == [on_host]


def test_a_region_does_not_move_boxes(tmp_path):
    cells = np.zeros((6, 8, 3), np.uint8)
    model = image(6, 8, 3).conv(np.full((5, 1, 1, 3), 100, np.int8), quantization=(0.05, 0))
    cells[3, 5] = 255
    found = []
    for region in (None, "4,2,3,3"):
        bundle = build(tmp_path, model.to_bytes(), camera="rgb888:8x6", region=region, mean="0")
        with rowcast.load(bundle.path) as net:
            net.run(cells)
            found.append(boxes(net, "yolov5", [[(1, 1)]], threshold=0)[0])
    assert found[0] == found[1]
