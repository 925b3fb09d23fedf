"""The board's listener takes chunks of any size, and fires once for each word."""

import json
from array import array
from itertools import pairwise

import numpy as np
import pytest

import rowcast
from rowcast.listening import fires, trigger_for
from rowcast_tools import Options, RowcastError, plan_together, write_starter
from rowcast_tools.reports.bundles import facts
from support import sounds
from support.bundles import build
from support.cameras import on_micropython
from support.scenes import FAKES

LABELS = ("_silence_", "low", "high")


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    model = sounds.mirror(1, 3, 40).to_bytes()
    return build(tmp_path_factory.mktemp("mirror"), model, microphone="microwakeword")


@pytest.fixture
def net(mirror):
    with rowcast.load(mirror.path) as network:
        yield network


def heard(net, chunks):
    steps = []
    net.listener.on_step = lambda: steps.append(net.raw())
    for chunk in chunks:
        net.listener.push(*chunk)
    return np.reshape(steps, (-1, 40))


def features_of(sound):
    levels = sounds.levels_of(sounds.library_features(sound))
    return levels[: len(levels) // 3 * 3]


def test_chunks_may_have_any_size_and_type(net):
    sound, rng = sounds.hard_sound(0, 0.03), np.random.default_rng(0)
    data = sound.tobytes()
    cuts = sorted([0, 1, 1, 2, 5, len(data), *rng.integers(len(data), size=30)])
    parts = [data[start:stop] for start, stop in pairwise(cuts)]
    for chunks in (
        [(sound,)],
        [(array("h", data),)],
        [(part,) for part in parts],
        [(array("i", part.ljust(len(data), b"\xff")), len(part)) for part in parts],
    ):
        np.testing.assert_array_equal(heard(net, chunks), features_of(sound))
        net.reset()


@pytest.mark.parametrize(("bits", "gain"), [(32, 1), (32, 256), (32, 5), (16, 3)])
def test_wide_words_and_gain_round_down_and_saturate(net, bits, gain):
    rng = np.random.default_rng(gain)
    words = rng.integers(-(1 << bits - 1), 1 << bits - 1, 2000) >> rng.integers(10, size=2000)
    data = words.astype(f"<i{bits // 8}").tobytes()
    net.listener.set(bits=bits, gain=gain)
    found = heard(net, [(data[at : at + 333],) for at in range(0, len(data), 333)])
    samples = (words >> 8) * gain >> 8 if bits == 32 else words * gain
    np.testing.assert_array_equal(found, features_of(sounds.joined(samples)))


def test_sound_that_looks_like_a_jpeg_is_still_sound(net):
    sound = np.frombuffer(b"\xff\xd8\xff\xe0\x00\x10JF" * 200, np.int16)
    np.testing.assert_array_equal(heard(net, [(sound,)]), features_of(sound))


def test_bad_arguments_are_errors(net):
    for call, message in [
        (lambda: net.listener.push(bytes(8), 9), "only 8 bytes"),
        (lambda: net.listener.push(bytes(8), -1), "only 8 bytes"),
        (lambda: net.listener.push(np.zeros(8)), "integers"),
        (lambda: net.listener.set(bits=24), "16 or 32"),
        (lambda: net.listener.set(gain=0.5), "whole number"),
    ]:
        with pytest.raises(rowcast.Error, match=message):
            call()


def test_a_trigger_waits_averages_and_rests():
    def firings(scores, wait_ms=0):
        trigger = trigger_for(0.5, 30, 50, 10, wait_ms, [1], 0, 100.0)
        return [step for step, score in enumerate(scores) if fires(bytes([0, score]), trigger) == 1]

    assert firings([0, 100, 0, 0, 100, 50]) == []
    assert firings([100] * 30) == [1]
    assert firings([100] * 30, wait_ms=40) == [4]
    assert firings([100, 100, 0, 0, 100, 100, 0, 0, 0, 100, 100]) == [1, 10]


def test_a_manifest_names_the_word_and_sets_the_cutoff_and_the_step(tmp_path):
    micro = {"probability_cutoff": 0.6, "sliding_window_average_size": 10}
    manifest = {"wake_word": "Hey Dé", "version": 1, "micro": micro}
    (tmp_path / "word.json").write_text(json.dumps(manifest), "utf-8-sig")
    options = {"microphone": "microwakeword", "wake_manifest": tmp_path / "word.json"}
    bundle = build(tmp_path, sounds.streaming(slices=1).to_bytes(), **options)
    assert bundle.labels == ["Hey Dé"]
    assert bundle.manifest["listener"][:4] == [0.6, 200, 1000, 20]


def test_a_wake_word_of_one_slice_must_say_how_far_apart_they_are(tmp_path):
    model = sounds.streaming(slices=1).quantize("uint8").to_bytes()
    with pytest.raises(RowcastError, match="version 1"):
        build(tmp_path, model, microphone="microwakeword")
    assert (
        build(tmp_path, model, microphone="microwakeword", hop_ms=10).manifest["listener"][3] == 10
    )


def test_two_models_do_not_share_one_manifest(tmp_path):
    options = Options(microphone="microwakeword", wake_manifest="word.json")
    with pytest.raises(RowcastError, match="describes one model"):
        plan_together(["a.tflite", "b.tflite"], tmp_path, options)


@pytest.mark.parametrize("has_softmax", [False, True])
def test_the_summary_doubts_a_cutoff_for_logits(tmp_path, has_softmax):
    flow = sounds.streaming(3).softmax() if has_softmax else sounds.streaming(3)
    line = facts("net", build(tmp_path, flow.to_bytes(), microphone="microwakeword").report)[
        "Fires"
    ]
    assert "last 5 scores passes 0.97" in line and ("NOT probabilities" in line) != has_softmax


def test_the_example_hears_each_word_from_i2s(tmp_path):
    model = sounds.pitch_finder().to_bytes()
    build(tmp_path, model, "wake.rcb", LABELS, microphone="microwakeword", board="unix")
    words = sounds.beeps(500, 3000, 500).astype("<i4") << 14
    (tmp_path / "sound").write_bytes(words.tobytes())
    write_starter(tmp_path / "main.py", bundle="wake.rcb", microphone="microwakeword")
    program = (tmp_path / "main.py").read_text()
    printed = on_micropython(tmp_path, program, FAKES / "i2s_microphone")
    assert printed.split() == ["low", "high", "low"]


LISTEN = """
import array, micropython
from math import sin

beep = array.array("h", (int(8000 * sin(0.19635 * at)) for at in range(320)))
odd = bytearray(333)

def listen():
    push, words = net.listener.push, 0
    micropython.heap_lock()
    for _ in range(20):
        push(odd, 331)
    for _ in range(12):
        words += push(beep) == "low"
    micropython.heap_unlock()
    return words
"""


def test_listening_allocates_nothing(bench):
    model = sounds.pitch_finder().to_bytes()
    with bench.loaded(bench.build(model, labels=LABELS, microphone="microwakeword")) as connection:
        connection.execute(LISTEN)
        assert connection.evaluate("listen()", seconds=600) == 1
