"""Stepping, feeding, pieces and switching: in CPython, and on a board with its heap locked."""

import asyncio

import pytest

import rowcast
from rowcast import asynchronous
from rowcast.feeding import Feeder
from rowcast_tools import RowcastError
from rowcast_tools.commands.arena import shared_arena
from support.bundles import assert_outputs_match, build
from support.oracle import Oracle
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for, random_model

MODEL = dense(depthwise(conv(image(8, 10, 1), 24)).mean(1, 2), 3).to_bytes()
TENSOR, OTHER = inputs_for(MODEL, 1)[0], inputs_for(MODEL, 2)[0]
EXPECTED = Oracle(MODEL).run(TENSOR).outputs[0].ravel().tolist()


@pytest.fixture
def net(tmp_path):
    with rowcast.load(build(tmp_path, MODEL, kernels="viper", ram="min").path) as network:
        yield network


def test_steps_add_up_to_a_frame(net):
    net.start(TENSOR)
    steps = 1
    while not net.step(0):
        steps += 1
        with pytest.raises(rowcast.Error, match="no outputs"):
            net.raw()
    assert steps > 24
    assert list(net.raw()) == EXPECTED


@pytest.mark.parametrize("steps", [1, 9, 30])
def test_an_aborted_frame_leaves_the_next_unaffected(net, steps):
    net.start(OTHER)
    assert not any(net.step(0) for _ in range(steps))
    net.abort()
    with pytest.raises(rowcast.Error, match="no frame"):
        net.step()
    net.run(TENSOR)
    assert list(net.raw()) == EXPECTED


def test_a_frame_whose_arena_was_taken_cannot_go_on(tmp_path):
    bundle = build(tmp_path, MODEL, kernels="viper")
    arena = bytearray(bundle.report["arena_bytes"])
    with rowcast.load(bundle.path, arena) as first, rowcast.load(bundle.path, arena) as second:
        first.start(TENSOR)
        first.step(0)
        second.start(OTHER)
        with pytest.raises(rowcast.Error, match="no frame in this arena"):
            first.step()


def test_many_loads_do_not_confuse_whose_arena_it_is(tmp_path):
    bundle = build(tmp_path, dense(image(1, 1, 2), 2).to_bytes(), kernels="viper")
    arena = bytearray(bundle.report["arena_bytes"])
    with rowcast.load(bundle.path, arena) as first:
        first.run(bytes(2))
        for _ in range(300):
            with rowcast.load(bundle.path, arena) as other:
                other.run(bytes(2))
            with pytest.raises(rowcast.Error, match="no outputs"):
                first.raw()


def test_other_tasks_run_during_a_frame_and_may_cancel_it(net):
    async def main():
        cancelled = asyncio.create_task(asynchronous.run(net, OTHER, 0))
        await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        task, turns = asyncio.create_task(asynchronous.run(net, TENSOR, 0)), 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        return turns

    assert asyncio.run(main()) > 24
    assert list(net.raw()) == EXPECTED


def test_pushed_rows_make_frames(net):
    feeder = Feeder(net)
    assert feeder.push(OTHER)
    assert [feeder.push(row) for row in TENSOR[0]] == [False] * 7 + [True]
    assert list(net.raw()) == EXPECTED
    for rows, problem in ((bytes(11), "whole rows of 10"), (None, "buffer"), (bytes(90), "past")):
        with pytest.raises(rowcast.Error, match=problem):
            feeder.push(rows)


@pytest.mark.parametrize("seed", range(8))
def test_an_arena_in_pieces_gives_the_same_outputs(tmp_path, seed):
    model = (
        conv(conv(conv(image(12, 9, 2), 12), 5), 7).to_bytes() if seed < 4 else random_model(seed)
    )
    options = {"method": ("auto", "page")[seed % 2], "kernels": ("viper", None)[seed // 2 % 2]}
    bundle = build(tmp_path, model, pieces=1400, weights="mapped", **options)
    assert max(bundle.report["pieces"]) <= 1400
    assert seed >= 4 or len(bundle.report["pieces"]) > 1
    assert_outputs_match(bundle, model, inputs_for(model)[:1])


def test_the_host_names_the_arena_that_bundles_can_share(tmp_path):
    split = build(
        tmp_path, MODEL, "split.rcb", pieces="1500", method="page", kernels="viper", ram="min"
    )
    whole = build(tmp_path, MODEL, "whole.rcb", kernels="viper")
    sizes = shared_arena([split.path, whole.path])["pieces"]
    assert sizes == [whole.report["arena_bytes"], *split.report["pieces"][1:]]
    arena = [bytearray(size) for size in sizes]
    with rowcast.load(split.path, arena) as first, rowcast.load(whole.path, arena) as second:
        for network in (first, second, first):
            network.run(TENSOR)
            assert list(network.raw()) == EXPECTED
    with pytest.raises(rowcast.Error, match="list of bytearrays"):
        rowcast.load(split.path, arena[0])
    with pytest.raises(RowcastError, match="no bundle"):
        shared_arena([tmp_path / "missing.rcb"])
