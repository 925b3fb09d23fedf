"""Work that belongs to the end of a frame is done, even when no output needs the last rows."""

import io

import numpy as np
import pytest

import rowcast
from rowcast_tools import run_bundle
from rowcast_tools.bundle.records import UnsafePlan
from rowcast_tools.ir.ops.elementwise import Frame
from rowcast_tools.ir.ops.frame_warp import FrameWarp
from rowcast_tools.ir.ops.tones import AutoContrast
from support.bundles import build
from support.cameras import emulated, noise
from support.random_layers import conv, image

# The first reads 15 of its 16 rows, and the second only those under its region.
VALID = conv(conv(image(16, 16, 1), 8, stride=2, padding="VALID"), 8, padding="VALID").to_bytes()
SAME = conv(conv(image(16, 16, 1), 8), 2).to_bytes()
CASES = {"valid": (VALID, {}), "region": (SAME, {"region": "0,0,16,8"})}
GREY = {"camera": "gray:16x16", "pixel_range": "-1,1"}
WARP = {"camera": "rgb888:64x48", "pixel_range": "-1,1", "source": "stream", "warp": True}


class Pipe:
    """A stream that cannot seek."""

    def __init__(self, data):
        self.file = io.BytesIO(data)
        self.readinto = self.file.readinto


@pytest.mark.parametrize("method", ["auto", "band", "page"])
@pytest.mark.parametrize("case", CASES)
def test_contrast_learns_from_every_frame(tmp_path, case, method):
    model, options = CASES[case]
    dim = np.random.default_rng(0).integers(60, 112, 256).astype(np.uint8)
    dim[:8], dim[-8:] = 60, 111
    stretched = ((dim - 60) * 5).astype(np.uint8)
    plain = build(tmp_path, model, "plain.rcb", **GREY, **options)
    expected = [each.outputs[0] for each in run_bundle(plain.path, [bytes(dim), bytes(stretched)])]
    assert not np.array_equal(*expected)
    bundle = build(tmp_path, model, **GREY, **options, contrast="auto", method=method)
    found = [each.outputs[0] for each in run_bundle(bundle.path, [bytes(dim)] * 3)]
    np.testing.assert_array_equal(found, [*expected, expected[1]])


@pytest.mark.parametrize("warp_rows", [0, 20])
@pytest.mark.parametrize("case", CASES)
def test_a_warp_leaves_a_stream_at_the_next_frame(tmp_path, case, warp_rows):
    model, options = CASES[case]
    bundle = build(tmp_path, model, **WARP, **options, warp_rows=warp_rows, method="band")
    frames = [noise("rgb888", 64, 48, seed) for seed in range(3)]
    pipe = Pipe(b"".join(frames))
    with rowcast.load(bundle.path, engine=emulated) as net:
        for count, frame in enumerate(frames, 1):
            net.run(frame)
            expected = net.raw()
            net.run(pipe)
            assert (net.raw(), pipe.file.tell()) == (expected, count * len(frame))


@pytest.mark.parametrize(
    ("op", "options"),
    [
        (Frame, {**GREY, "source": "stream"}),
        (AutoContrast, {**GREY, "contrast": "auto"}),
        (FrameWarp, {**WARP, "warp_rows": 0}),
    ],
)
def test_the_checker_refuses_a_plan_that_stops_early(tmp_path, monkeypatch, op, options):
    monkeypatch.setattr(op, "finishes_frame", False)
    with pytest.raises(UnsafePlan, match="stops before the frame's end"):
        build(tmp_path, VALID, **options, method="band")
