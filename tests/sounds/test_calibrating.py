"""A float model is quantised from the features of sound files."""

import numpy as np
import pytest
import soundfile

from rowcast_tools import Options, RowcastError, compile_model, run_bundle
from support import sounds
from support.model_forms import in_floats
from support.onnx_models import Net
from support.oracle import Oracle

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def calibrated(folder, name, **options):
    (folder / "clips").mkdir()
    for seed in range(3):
        soundfile.write(f"clips/{seed}.wav", sounds.hard_sound(seed, 0.15), sounds.RATE)
    options = Options(**{"microphone": "microwakeword", "calibrate": "clips"} | options)
    return compile_model(name, "net.rcb", options)


def assert_follows(reference, slices, new):
    """The clip is not among the samples."""
    sound = sounds.hard_sound(9)
    reals = np.float32(sounds.library_features(sound) / 25.6)
    steps = range(slices, len(reals) + 1, new)
    expected = np.stack([reference(reals[end - slices : end]) for end in steps])
    (result,) = run_bundle("net.rcb", [sound])
    error = result.scores[0][-len(expected) :] - expected
    assert error.std() < expected.std() / 15


@pytest.mark.parametrize(("slices", "new"), [(3, 3), (12, 1)])
def test_a_float_model_follows_its_original(tmp_path, slices, new):
    model = in_floats(
        sounds.streaming(3, initial=None) if new == 3 else sounds.spotting()
    ).to_bytes()
    (tmp_path / "model.tflite").write_bytes(model)
    report, oracle = calibrated(tmp_path, "model.tflite"), Oracle(model)
    assert report["quantization"]["samples_found"] == 3 * (133 // slices)
    shape = report["input"]["shape"]
    assert_follows(lambda window: oracle.run(window.reshape(shape)).outputs[0], slices, new)


def test_an_onnx_model_may_take_its_bands_as_channels(tmp_path):
    net, weights = Net((1, 40, 4)), np.random.default_rng(0).normal(size=(3, 40, 4))
    net.save(tmp_path / "model.onnx", net.Conv("x", weights.astype(np.float32)))
    calibrated(tmp_path, "model.onnx")
    assert_follows(lambda window: np.einsum("obs,sb->o", weights, window)[None, :, None], 4, 4)


def test_samples_of_other_features_are_refused(tmp_path):
    (tmp_path / "model.tflite").write_bytes(in_floats(sounds.spotting()).to_bytes())
    with pytest.raises(RowcastError, match="WAV files"):
        compile_model("model.tflite", "net.rcb", Options(microphone="micro-speech"))
    with pytest.raises(RowcastError, match=r"needs other features.*samples span -40"):
        calibrated(tmp_path, "model.tflite", calibrate=[np.full((1, 480), -40, np.float32)])
