"""Weights held in RAM, an ESP32's pools, and each board's own costs."""

from dataclasses import replace

import pytest

from rowcast_tools.commands.profile import profile_bundle
from rowcast_tools.device.detection import with_pools
from rowcast_tools.device.verification import KernelsError, refusal
from rowcast_tools.errors import RowcastError
from rowcast_tools.reports.bundles import facts
from rowcast_tools.targets.boards import board_names, load_board, profile_text
from support.bundles import assert_outputs_match, build
from support.flow_ops import transpose
from support.random_layers import conv, dense, image
from support.random_models import inputs_for


def layered():
    flow = conv(conv(image(8, 8, 4), 16, 3), 8, 3).reshape(1, -1)
    for outputs in (24, 200, 48, 150, 8):
        flow = dense(flow, outputs)
    return flow.to_bytes()


@pytest.mark.parametrize("board, kernels", [("pico", "viper"), ("pico2", None), ("esp32s3", None)])
def test_spare_ram_holds_weights(tmp_path, board, kernels):
    model = layered()
    default = build(tmp_path, model, board=board, kernels=kernels)
    assert not default.report["ram"]["weights"]
    weights = sum(layer["weight_bytes"] for layer in default.report["layers"])
    held, reads = [], [profile_bundle(default.path)["read_cycles"]]
    for ram in (default.report["ram_bytes"] + weights // 2, 200_000):
        bundle = build(tmp_path, model, board=board, kernels=kernels, ram=ram)
        assert bundle.report["ram_bytes"] <= ram
        assert bundle.manifest["held"] == bundle.report["ram"]["weights"]
        assert_outputs_match(bundle, model, inputs_for(model))
        held.append(bundle.manifest["held"])
        reads.append(profile_bundle(bundle.path)["read_cycles"])
    assert weights // 4 < held[0] < weights <= held[1]
    assert reads[0] > reads[1] > reads[2] == 0


def test_spare_ram_holds_part_of_a_dense_layer_that_is_too_large(tmp_path):
    model = dense(dense(image(1, 1, 900), 120), 5).to_bytes()
    default, roomy = (build(tmp_path, model, ram=ram) for ram in (None, 90_000))
    assert 40_000 < roomy.manifest["held"] < roomy.report["ram_bytes"] <= 90_000
    assert roomy.report["macs"] == default.report["macs"]
    assert_outputs_match(roomy, model, inputs_for(model)[:2])


def test_psram_takes_the_weights_if_they_fit(tmp_path):
    model, board = layered(), load_board("esp32-cam")
    bundle = build(tmp_path, model, board=board)
    assert bundle.manifest["mapped"]
    assert bundle.manifest["internal"]
    assert_outputs_match(bundle, model, inputs_for(model))
    assert not build(tmp_path, model, board=board, weights="file").report["ram"]["weights"]
    small = replace(board, heap_bytes=bundle.report["ram_bytes"] - 1000)
    partly = build(tmp_path, model, board=small)
    assert partly.manifest["windows"]
    assert partly.report["ram_bytes"] <= small.heap_bytes


def test_the_arena_fits_the_largest_block(tmp_path):
    model, board = layered(), load_board("esp32")
    roomy = build(tmp_path, model, board=board).report["arena_bytes"]
    tight = build(tmp_path, model, board=replace(board, largest_block_bytes=roomy - 4))
    assert tight.report["arena_bytes"] < roomy
    with pytest.raises(RowcastError, match="largest block"):
        build(tmp_path, model, board=replace(board, largest_block_bytes=256))


def test_the_default_plan_leaves_a_block_for_the_frame(tmp_path):
    flow = conv(image(8, 8, 1), 8, 3).reshape(1, -1)
    model, frame = dense(dense(flow, 40), 8).to_bytes(), 160 * 160
    camera = {"camera": "gray:160x160", "scaler": "nearest", "pixel_range": "-1,1"}

    def report_for(block):
        """The heap as a whole has room for the frame, but only its largest block can take it."""
        board = replace(load_board("esp32"), largest_block_bytes=block, heap_bytes=block + 45_000)
        return build(tmp_path, model, board=board, **camera).report

    roomy = report_for(100_000)["arena_bytes"]
    report = report_for(frame + roomy - 16)
    assert report["arena_bytes"] < roomy
    assert "A frame takes" in facts("net.rcb", report)["RAM"]
    assert "does not fit beside it" in facts("net.rcb", report_for(frame - 16))["RAM"]


def test_an_esp32_gets_no_plan_whose_frame_fits_nowhere(tmp_path):
    """A frame that comes channel by channel is best read from the caller's buffer."""
    model = transpose(image(2, 100, 2000), 0, 2, 3, 1).pool("MAX", 2, 2).to_bytes()
    for name, source in (("pyboard", "buffer"), ("esp32", "buffer or stream")):
        board = replace(load_board(name), heap_bytes=399_000, largest_block_bytes=0)
        assert build(tmp_path, model, board=board).report["source"] == source
    with pytest.raises(RowcastError, match="must be a stream"):
        build(tmp_path, model, board=replace(board, heap_bytes=200_000))


def test_only_expected_time_depends_on_the_boards_buses(tmp_path):
    pico = profile_bundle(build(tmp_path, layered(), board="pico").path)
    assert pico["expected_ms"] == pico["ms"]
    bundle = build(tmp_path, layered(), board="esp32")
    esp32 = profile_bundle(bundle.path)
    weights = sum(layer["weight_bytes"] for layer in bundle.report["layers"])
    assert esp32["expected_ms"] - esp32["ms"] > weights / 10_000  # Its flash gives 10 MB/s.


def test_wifi_keeps_its_share_of_the_pools():
    board = replace(load_board("esp32"), heap_bytes=164_000)
    data = [(16_000, 14_000, 14_000), (114_000, 112_000, 110_000)]
    plain = with_pools(board, data, data, [])
    assert 54_000 < plain.largest_block_bytes < 126_000 - 50_000
    assert plain.heap_bytes == pytest.approx(54_000 + plain.largest_block_bytes, abs=2048)
    assert (plain.executable_bytes, plain.psram_bytes) == (110_000 // 1024 * 1024, 0)


def test_a_lack_of_ram_is_not_a_failed_self_test():
    for failure in ("out of memory: it needs", "out of executable RAM: the code needs"):
        assert not isinstance(refusal("net.rcb", f"On the board: {failure}"), KernelsError)
    assert isinstance(refusal("net.rcb", "the self-test failed at output 0"), KernelsError)


@pytest.mark.parametrize("name", board_names())
def test_a_profile_opens_with_or_without_its_pools(tmp_path, name):
    board, path = load_board(name), tmp_path / "board.toml"
    path.write_text(profile_text(board))
    assert load_board(path) == board
    path.write_text("".join(profile_text(board).splitlines(keepends=True)[:6]))
    assert load_board(path).largest_block_bytes == 0


def test_copied_weights_count_unless_they_are_what_passes_the_budget(tmp_path):
    options = {"board": "pico", "weights": "mapped", "kernels": "viper"}
    heavy, light = layered(), conv(image(8, 8, 4), 16, 3).to_bytes()
    least = build(tmp_path, light, ram="min", **options).report
    with pytest.raises(RowcastError, match="--weights file"):
        build(tmp_path, light, ram=least["ram_bytes"] - least["ram"]["weights"], **options)
    least = build(tmp_path, heavy, ram="min", **options).report
    cap, weights = least["ram_bytes"] + 100, least["ram"]["weights"]
    assert build(tmp_path, heavy, ram=cap, **options).report["ram_bytes"] <= cap
    for_romfs = build(tmp_path, heavy, ram=weights, **options).report
    assert for_romfs["ram_bytes"] - weights <= weights < for_romfs["ram_bytes"]
