"""Several models are planned to share one arena within a budget, or are refused."""

from dataclasses import replace

import pytest

from rowcast_tools import Options, RowcastError, load_board, plan_together, shared_arena
from rowcast_tools.bundle.container import inspect_bundle
from support.random_layers import conv, depthwise, image


@pytest.fixture
def models(tmp_path):
    flows = {
        "wide": conv(depthwise(conv(image(32, 48, 1), 32)), 2, 1),
        "small": conv(conv(image(8, 8, 1), 4), 2),
    }
    for name, flow in flows.items():
        (tmp_path / f"{name}.tflite").write_bytes(flow.to_bytes())
    return [tmp_path / f"{name}.tflite" for name in flows]


def test_the_network_with_the_largest_arena_makes_room(models, tmp_path):
    usual = plan_together(models, tmp_path)
    small = (tmp_path / "small.rcb").read_bytes()
    budget = usual["ram_bytes"] - 1000
    with pytest.raises(RowcastError, match=rf"need {usual['ram_bytes']:,} .* the models in place"):
        shared_arena([each["path"] for each in usual["bundles"]], budget)
    tight = plan_together(models, tmp_path, Options(ram=budget))
    assert tight["ram_bytes"] <= budget
    assert (tmp_path / "small.rcb").read_bytes() == small
    assert tight == shared_arena([each["path"] for each in tight["bundles"]], budget)


def test_a_set_that_cannot_fit_is_refused_and_writes_nothing(models, tmp_path):
    with pytest.raises(RowcastError, match=r"need ([\d,]+) bytes, and --ram gives 9,000") as error:
        plan_together(models, tmp_path, Options(ram=9000))
    assert not list(tmp_path.glob("*.rcb"))
    named = int(str(error.value).split()[4].replace(",", ""))
    assert plan_together(models, tmp_path, Options(ram=named))["ram_bytes"] <= named


def test_bundles_that_overfill_their_board_are_refused(models, tmp_path):
    board = replace(load_board("pico"), heap_bytes=60_000)
    bundle = plan_together(models[1:], tmp_path, Options(board=board))["bundles"][0]["path"]
    with pytest.raises(RowcastError, match="and pico has 60,000"):
        plan_together([bundle] * 40)


def test_a_bundle_keeps_its_plan_and_a_model_its_options(models, tmp_path):
    plan_together(models[1:], tmp_path)
    own = Options(kernels="viper")
    shared = plan_together([(models[0], own), tmp_path / "small.rcb"], tmp_path)
    kernels = [inspect_bundle(each["path"])["kernels"] for each in shared["bundles"]]
    assert kernels == ["viper", "native"]
    with pytest.raises(RowcastError, match="Two networks would both be"):
        plan_together([models[1], tmp_path / "small.rcb"], tmp_path)
