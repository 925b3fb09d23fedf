"""Features equal TFLite Micro's on every back end, and so do a model's outputs."""

import math
from dataclasses import replace
from zlib import crc32

import numpy as np
import pytest

from rowcast import shim, viper
from rowcast.kernels import sound as kernels
from rowcast_tools import Options, RowcastError, load_board, run_bundle
from rowcast_tools.codegen.viper.backend import ViperBackend
from rowcast_tools.ir.tensors import Shape, Tensor
from rowcast_tools.sounds.files import read_sound
from rowcast_tools.sounds.front_ends import front_end_of
from support import corpus, sounds
from support.bundles import build
from support.oracle import Oracle

WAKE_WORD = {"microphone": "microwakeword"}
FRONT_ENDS = {name: front_end_of(Options(microphone=name)) for name in sounds.FRONT_ENDS}
ROUTES = {
    **{core: ("native", core, "emulator") for core in ("cortex-m0plus", "cortex-m4", "rv32imc")},
    **{core: ("native", core, "emulator") for core in ("xtensa", "xtensa-esp32s3")},
    "viper on Arm": ("viper", "cortex-m0plus", "emulator"),
    "viper on the unix port": ("viper", "cortex-m0plus", "micropython"),
    "CPython": ("viper", "cortex-m0plus", "cpython"),
}


def steps_of(bundle, sound, on="emulator"):
    (result,) = run_bundle(bundle.path, [sound], on)
    return result.outputs[0]


def test_the_hosts_features_equal_the_librarys():
    sound = np.concatenate([sounds.hard_sound(seed, 0.3) for seed in range(8)])
    found = FRONT_ENDS["microwakeword"].features_of(sound)
    np.testing.assert_array_equal(found, sounds.library_features(sound))


def test_the_hosts_micro_speech_features_equal_the_signal_ops():
    """The checksum is of what TFLite Micro's audio_preprocessor_int8.tflite gives."""
    levels = sounds.levels_of(FRONT_ENDS["micro-speech"].features_of(sounds.fixed_sound()))
    assert crc32(levels.tobytes()) == 0x89300AF5


@pytest.mark.parametrize("name", FRONT_ENDS)
@pytest.mark.parametrize("route", ROUTES)
def test_the_kernels_give_those_features(tmp_path, request, route, name):
    code, core, on = ROUTES[route]
    if on == "micropython":
        request.getfixturevalue("micropython_on_path")
    board = replace(load_board("pico"), core=core)
    bundle = build(
        tmp_path, sounds.mirror(1, 2, 40).to_bytes(), microphone=name, kernels=code, board=board
    )
    sound = sounds.hard_sound(len(route), 0.03 if on == "cpython" else 0.06)
    found = steps_of(bundle, sound, on).reshape(-1, 40)
    expected = sounds.levels_of(FRONT_ENDS[name].features_of(sound))
    np.testing.assert_array_equal(found, expected[: len(expected) // 2 * 2])


def test_the_square_root_is_right_beside_every_kind_of_boundary(monkeypatch):
    layer = FRONT_ENDS["microwakeword"].bands.lower([], Tensor(Shape(1, 1, 1)), ViperBackend(""))
    monkeypatch.setattr(viper, "BUFFERS", {0: memoryview(layer.weights)})
    for function in (kernels._root, kernels._closer):
        shim._wrap_around(function)
    roots = [*range(300), *np.geomspace(300, 2**21, 2000).astype(int).tolist(), 65_535, 65_536]
    for square in (n * n + more for n in roots for more in (-1, 0, n, n + 1) if n + more >= 0):
        root = math.isqrt(square)
        root += square - root * root > root and root != 0xFFFF
        assert kernels._root(square >> 14, square & 16383, kernels.INVERSES) == root, square


def test_an_unaligned_frame_gives_the_same_features(bench):
    sound = sounds.joined(sounds.tone(440, 0.03))
    with bench.loaded(bench.build(sounds.mirror(1, 40).to_bytes(), **WAKE_WORD)) as connection:
        connection.execute(f"net.run(memoryview({b'.' + sound.tobytes()})[1:])")
        found = connection.evaluate("list(net.raw())")
    assert found == sounds.levels_of(sounds.library_features(sound))[0].tolist()


@pytest.mark.parametrize(
    ("dtype", "quantization"),
    [("uint8", (0.1017, 0)), ("int8", (0.0713, -125)), ("int8", (0.14, -128))],
)
def test_features_are_scaled_for_the_input(tmp_path, dtype, quantization):
    """The usual scale gets ESPHome's formula, and any other gets its own."""
    model = sounds.mirror(1, 40, dtype=dtype, quantization=quantization).to_bytes()
    sound = sounds.hard_sound(1)
    features, (scale, zero) = sounds.library_features(sound), quantization
    expected = np.floor(features / 25.6 / scale + 0.5 + zero).clip(max=127)
    expected = sounds.levels_of(features).astype(int) + 128 if dtype == "uint8" else expected
    found = steps_of(build(tmp_path, model, **WAKE_WORD), sound)
    np.testing.assert_array_equal(found[:, 0], expected)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (sounds.mirror(1, 49, 10, 1), {}, "needs other features.*49x10"),
        (sounds.mirror(1, 49, 40, 2), {}, "needs other features"),
        (sounds.mirror(1, 40, quantization=(0.58, 83)), {}, "needs other features.*spans -122"),
        (sounds.mirror(1, 40, quantization=(1 / 255, -128)), {}, "spans 0 to 1"),
        (sounds.mirror(1, 40), {"source": "stream"}, "Leave out"),
        (sounds.mirror(1, 40), {"microphone": None, "hop_ms": 10}, "belongs to --microphone"),
        (sounds.spotting(), {"hop_ms": 15}, "multiple of 10, up to 120"),
        (sounds.streaming(), {"hop_ms": 10}, "must run every 30 ms"),
        (sounds.streaming(), {"wake_manifest": "none.json"}, "Cannot read none.json"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, model, options, message):
    with pytest.raises(RowcastError, match=message):
        build(tmp_path, model.to_bytes(), **WAKE_WORD | options)


def test_a_real_wake_word_fires_once_with_tflite_micros_scores(tmp_path):
    model = corpus.model_path("esphome_okay_nabu").read_bytes()
    clip, oracle = corpus.folder("cases") / "okay_nabu.wav", Oracle(model)
    (result,) = run_bundle(build(tmp_path, model, **WAKE_WORD).path, [clip])
    levels = sounds.levels_of(sounds.library_features(read_sound(clip)))
    expected = [oracle.run(each[None]).outputs[0] for each in sounds.windows_of(levels, 3, 3)]
    np.testing.assert_array_equal(result.outputs[0], expected)
    assert len(result.hearing["fired"]) == 1
