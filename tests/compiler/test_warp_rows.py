"""The warp's upper rows take only RAM that the rest of the plan can spare."""

from support.bundles import build
from support.random_layers import conv, image


def test_the_rows_do_not_outgrow_a_piece(tmp_path):
    model = conv(image(8, 7, 1), 3, stride=2).to_bytes()
    camera = {"camera": "rgb565be:160x120", "pixel_range": "-1,1", "source": "stream", "warp": True}
    report = build(tmp_path, model, **camera, kernels="viper", pieces=12000, ram=70000).report
    assert report["warp"]["upper_rows"] > 0 and max(report["pieces"]) <= 12000
