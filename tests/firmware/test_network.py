"""The board API, as a program on a PC uses it."""

import io
from array import array

import numpy as np
import pytest

import rowcast
from rowcast_tools.bundle.container import open_bundle
from support.bundles import build
from support.oracle import Oracle
from support.random_layers import conv, dense, image
from support.random_models import inputs_for

MODEL = dense(conv(image(6, 40, 1), 2, stride=2), 3).softmax().to_bytes()
LABELS = ["cat", "größe 'x'", "犬"]
TENSOR, OTHER = inputs_for(MODEL, 1)[0], inputs_for(MODEL, 2)[0]


@pytest.fixture(params=["viper", None])
def path(tmp_path, request):
    return build(tmp_path, MODEL, labels=LABELS, kernels=request.param).path


def expected(tensor=TENSOR):
    return Oracle(MODEL).run(tensor).outputs[0].ravel().tolist()


class Trickle(io.BytesIO):
    """Gives at most 7 bytes at a time, and is sometimes not ready."""

    calls = 0

    def readinto(self, buffer):
        self.calls += 1
        return super().readinto(memoryview(buffer)[:7]) if self.calls % 9 else None


def test_outputs_come_raw_real_and_labelled(path):
    with rowcast.load(path) as net:
        net.run(TENSOR.tobytes())
        assert list(net.raw()) == expected()
        assert list(net.output()) == [(value + 128) / 256 for value in expected()]
        assert net.top() == (LABELS[np.argmax(expected())], max(net.output()))
        assert net.shape() == (1, 3)


@pytest.mark.parametrize(
    "kind", [bytes, bytearray, memoryview, lambda b: array("b", b), io.BytesIO, Trickle]
)
def test_any_buffer_or_stream_is_a_frame(path, kind):
    with rowcast.load(str(path)) as net:
        net.run(kind(TENSOR.tobytes()))
        assert list(net.raw()) == expected()


def test_a_stream_is_left_at_the_next_frame(path):
    stream = io.BytesIO(TENSOR.tobytes() + OTHER.tobytes())
    with rowcast.load(path) as net:
        for tensor in (TENSOR, OTHER):
            net.run(stream)
            assert list(net.raw()) == expected(tensor)


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        (bytes(239), "240 bytes, not 239 bytes"),
        (array("f", [0] * 240), "240 bytes, not 960 bytes"),
        (None, "not NoneType"),
        (io.BytesIO(bytes(100)), "stream ended"),
    ],
)
def test_a_bad_frame_is_refused_and_the_next_is_unaffected(path, frame, problem):
    if isinstance(frame, io.BytesIO):
        frame.seek(0)
    with rowcast.load(path) as net:
        net.run(OTHER)
        with pytest.raises(rowcast.Error, match=problem):
            net.run(frame)
        with pytest.raises(rowcast.Error, match="no outputs"):
            net.top()
        net.run(TENSOR)
        assert list(net.raw()) == expected()


def test_networks_share_an_arena_and_stay_inside_it(path):
    size = open_bundle(path).manifest["arena"]
    memory = bytearray(b"\x55" * (size + 128))
    arena = memoryview(memory)[64:-64]
    with rowcast.load(path, arena) as first, rowcast.load(path, arena=arena) as second:
        first.run(TENSOR)
        assert list(first.raw()) == expected()
        second.run(OTHER)
        assert list(second.raw()) == expected(OTHER)
        with pytest.raises(rowcast.Error, match="no outputs"):
            first.raw()
    assert memory[:64] == memory[-64:] == b"\x55" * 64
    for wrong in (bytearray(size - 1), bytes(size), array("i", [0] * size)):
        with pytest.raises(rowcast.Error, match=f"at least {size} bytes"):
            rowcast.load(path, wrong)


def test_a_mapped_bundle_loads_from_a_buffer(tmp_path):
    with rowcast.load(build(tmp_path, MODEL, weights="mapped").path.read_bytes()) as net:
        net.run(TENSOR)
        assert list(net.raw()) == expected()
        assert net.top()[0] == np.argmax(expected())


def test_damage_to_any_byte_is_noticed(path):
    whole = path.read_bytes()
    for position in [*range(128), *range(128, len(whole), 7)]:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        for data in (damaged, whole[:position]):
            path.write_bytes(data)
            with pytest.raises(rowcast.Error, match=r"not a bundle|format \d+|damaged"):
                rowcast.load(path)


def test_the_same_model_gives_the_same_bytes(tmp_path):
    first, second = (build(tmp_path, MODEL, name).path.read_bytes() for name in ("a", "b"))
    assert first == second
