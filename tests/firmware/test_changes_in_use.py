"""What may change under a loaded network: its file, its arena, and who else runs there."""

import asyncio
import io
import threading

import numpy as np
import pytest

import rowcast
from rowcast import asynchronous, layout, opening
from rowcast.bundle import Bundle
from rowcast.classes import top_k
from rowcast.feeding import Feeder
from support.bundles import build
from support.cameras import mirror, noise
from support.changes import EXPECTED, IN_USE, MODEL, OTHER, TENSOR, jpeg
from support.oracle import Oracle
from support.random_layers import conv, dense, image


class OneWay:
    """A stream that cannot seek. It calls `meanwhile` in the middle of the frame."""

    def __init__(self, data, meanwhile=None):
        self.file, self.meanwhile = io.BytesIO(data), meanwhile

    def readinto(self, target):
        if self.meanwhile and self.file.tell() == 40:
            self.meanwhile()
        return self.file.readinto(target)


@pytest.fixture(params=["viper", None])
def pair(tmp_path, request):
    """Two networks in one arena, each with a view of its own."""
    bundle = build(tmp_path, MODEL, kernels=request.param, source="stream")
    arena = bytearray(bundle.report["arena_bytes"])
    with (
        rowcast.load(bundle.path, arena) as first,
        rowcast.load(bundle.path, memoryview(arena)) as second,
    ):
        first.reload = lambda: rowcast.load(bundle.path, arena)
        yield first, second


def test_in_cpython_a_change_to_any_weight_in_the_file_is_noticed(tmp_path):
    path = build(tmp_path, dense(image(1, 1, 100), 40).to_bytes(), weights="file", ram="min").path
    whole = path.read_bytes()
    start, size, _ = Bundle(whole).locate(layout.SECTION_WEIGHTS)
    with rowcast.load(path) as net:
        net.file = net.file.detach()  # its buffer would still hold the weights as loaded
        for position in range(start + 13, start + size, 501):
            changed = bytearray(whole)
            changed[position] ^= 1
            path.write_bytes(changed)
            with pytest.raises(rowcast.Error, match="the bundle changed"):
                net.run(bytes(100))
            path.write_bytes(whole)
            net.run(bytes(100))


def test_a_second_run_is_refused_and_the_first_is_unharmed(pair):
    first, second = pair
    attempts = [
        lambda: first.run(OTHER),
        lambda: first.start(OTHER),
        first.step,
        lambda: second.run(OTHER),
        lambda: Feeder(second).push(OTHER),
        first.reload,
    ]
    refused = []

    def intrude():
        for attempt in attempts:
            try:
                attempt()
            except rowcast.Error as error:
                refused.append(IN_USE in str(error))

    def meanwhile():
        intrude()
        thread = threading.Thread(target=intrude)
        thread.start()
        thread.join()

    first.run(OneWay(TENSOR.tobytes(), meanwhile))
    assert refused == [True] * 2 * len(attempts)
    assert list(first.raw()) == EXPECTED


def test_a_network_with_another_arena_may_run_meanwhile(tmp_path):
    path = build(tmp_path, MODEL, source="stream").path
    with (
        rowcast.load(path, bytearray(9000)) as outer,
        rowcast.load(path, bytearray(9000)) as inner,
    ):
        outer.run(OneWay(TENSOR.tobytes(), lambda: inner.run(TENSOR)))
        assert list(outer.raw()) == list(inner.raw()) == EXPECTED


def test_an_interrupted_or_abandoned_frame_frees_the_arena(pair):
    def interrupt():
        raise KeyboardInterrupt

    first, second = pair
    with pytest.raises(KeyboardInterrupt):
        first.run(OneWay(TENSOR.tobytes(), interrupt))
    for network in (first, first, second):
        network.start(OTHER)
        network.step(0)
    first.run(TENSOR)
    assert list(first.raw()) == EXPECTED


def test_a_fed_frame_keeps_the_arena_until_it_ends_or_is_reset(pair):
    first, second = pair
    feeder = Feeder(first)
    for _ in range(2):
        assert not feeder.push(TENSOR[0, :3])
        for attempt in (first.run, first.start, second.run, Feeder(first).push):
            with pytest.raises(rowcast.Error, match=IN_USE):
                attempt(OTHER)
        with pytest.raises(rowcast.Error, match=IN_USE):
            first.step()
        assert feeder.push(TENSOR[0, 3:])
        assert list(first.raw()) == EXPECTED
        second.run(OTHER)
    for drop in (feeder.reset, first.close):
        feeder.push(OTHER[0, :3])
        drop()
        second.run(TENSOR)
        assert list(second.raw()) == EXPECTED


def test_of_two_tasks_in_one_arena_the_later_is_refused(pair):
    async def main(*networks):
        runs = map(asynchronous.run, networks, (TENSOR, OTHER, OTHER), [0] * 3)
        return await asyncio.gather(*runs, return_exceptions=True)

    first, second = pair
    outcome, *errors = asyncio.run(main(first, first, second))
    assert outcome is None
    assert [IN_USE in str(error) for error in errors] == [True, True]
    assert list(first.raw()) == EXPECTED


def test_a_task_whose_frame_was_aborted_does_not_finish_another(pair):
    async def main():
        task = asyncio.create_task(asynchronous.run(pair[0], TENSOR, 0))
        await asyncio.sleep(0)
        pair[0].abort()
        pair[0].start(OTHER)
        await task

    with pytest.raises(rowcast.Error, match="aborted"):
        asyncio.run(main())


@pytest.mark.parametrize("warp_rows", [None, 0, 7])
def test_a_jpeg_is_never_taken_for_pixels(tmp_path, warp_rows):
    options = {} if warp_rows is None else {"warp": True, "warp_rows": warp_rows}
    bundle = build(tmp_path, mirror((8, 8, 1)), camera="gray:40x30", source="stream", **options)
    usual = jpeg()
    bare = usual[:2] + usual[usual.index(b"\xff\xdb") :]
    exif = b"\xff\xd8\xff\xe1\x23\x45Exif\0\0" + usual[2:]
    with rowcast.load(bundle.path) as net:
        for data in (usual, bare, exif):
            padded = data.ljust(1200, b"\0")
            for frame in (data, padded, io.BytesIO(data), io.BytesIO(padded), OneWay(padded)):
                with pytest.raises(rowcast.Error, match="is a JPEG"):
                    net.run(frame)
            if warp_rows is None:
                with pytest.raises(rowcast.Error, match="is a JPEG"):
                    Feeder(net).push(padded)
        for pink in (b"\xff\xd8\xff" * 400, b"\xff\xd8\xff\xe0\xd8\xff" * 200):
            net.run(pink)
            net.run(OneWay(pink))


def test_a_warp_must_be_told_which_frame_of_a_file_to_run(tmp_path):
    frames = [noise("gray", 40, 30, seed) for seed in range(3)]
    bundle = build(tmp_path, mirror((8, 8, 1)), camera="gray:40x30", source="stream", warp=True)
    file = io.BytesIO(b"".join(frames))
    with rowcast.load(bundle.path) as net:
        net.run(io.BytesIO(frames[0] + bytes(8)))
        with pytest.raises(rowcast.Error, match=r"holds 3 frames: set net\.warp\.offset"):
            net.run(file)
        assert net.warp.offset == 0
        net.warp.offset = 0
        for frame in frames:
            net.run(frame)
            expected = net.raw()
            net.run(file)
            assert net.raw() == expected
            net.warp.offset += len(frame)


def test_a_warp_checks_its_buffer_again_before_it_reruns_it(tmp_path):
    frame = bytearray(1200)
    bundle = build(tmp_path, mirror((8, 8, 1)), camera="gray:40x30", warp=True)
    with rowcast.load(bundle.path) as net:
        net.run(frame)
        del frame[600:]
        with pytest.raises(rowcast.Error, match="not 600 bytes"):
            net.warp.again()


@pytest.mark.parametrize("kernels", ["viper", None])
def test_the_outputs_of_an_endless_signal_are_its_latest_hops(tmp_path, kernels):
    first = conv(image(9, 1, 3), 4, (3, 1), stride=2, padding="VALID")
    model = conv(first, 5, (4, 1), padding="VALID").to_bytes()
    signal = np.random.default_rng(0).integers(-128, 128, (41, 1, 3), np.int8)
    bundle = build(tmp_path, model, labels=list("abcde"), source="endless", kernels=kernels)
    oracle, wanted, hops = Oracle(model), None, 0
    with rowcast.load(bundle.path) as net:
        feeder, shape = Feeder(net), net.shape()
        for end, row in enumerate(signal, 1):
            if feeder.push(row):
                hops += 1
                wanted = oracle.run(signal[None, end - 9 : end]).outputs[0].ravel()
            if wanted is None:
                with pytest.raises(rowcast.Error, match="no outputs"):
                    net.top()
                continue
            assert list(net.raw()) == wanted.tolist()
            assert net.top() == ("abcde"[wanted.argmax()], pytest.approx(max(net.output())))
            assert top_k(net, 1) == [net.top()]
            assert net.shape() == (1, 1, 1, 5)
        assert hops == 17
        with pytest.raises(rowcast.Error, match=IN_USE):
            net.run(bytes(net.frame_bytes))

        feeder.reset()
        seen = []
        net.on_row = lambda index, y, row: seen.append(list(net.raw()))
        assert feeder.push(signal)
        assert (len(seen), seen[-1]) == (17, wanted.tolist())

        feeder.reset()
        net.on_row = None
        net.run(bytes(net.frame_bytes))
        assert (net.shape(), len(net.raw())) == (shape, np.prod(shape))


@pytest.mark.parametrize("kernels", ["viper", None])
def test_automatic_contrast_applies_while_networks_take_turns_in_an_arena(tmp_path, kernels):
    options = {"camera": "gray:16x16", "contrast": "auto", "kernels": kernels}
    bundle = build(tmp_path, mirror((16, 16, 1)), **options)
    assert "state" in bundle.manifest and not bundle.manifest["hooks"]
    dark, light = (bytes([low, low + 51] * 128) for low in (20, 150))
    arena = bytearray(bundle.report["arena_bytes"])
    with rowcast.load(bundle.path, arena) as first, rowcast.load(bundle.path, arena) as second:
        for turn in range(3):
            for network, frame in ((first, dark), (second, light)):
                network.run(frame)
                assert bytes(network.stored(0)) == (bytes([0, 255] * 128) if turn else frame)


def test_a_bundle_that_is_replaced_after_its_check_is_not_loaded(tmp_path, monkeypatch):
    path = build(tmp_path, MODEL).path
    other = build(tmp_path, MODEL, "other.rcb", kernels="viper").path.read_bytes()
    run = opening.run

    def replace_and_run(*arguments):
        path.write_bytes(other)
        return run(*arguments)

    monkeypatch.setattr(opening, "run", replace_and_run)
    with pytest.raises(rowcast.Error, match="push it again"):
        rowcast.load(path)
