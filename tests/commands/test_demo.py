"""The bundled digit classifier is small, and reads its bundled frames."""

from pathlib import Path

import numpy as np

import rowcast_tools
from rowcast_tools.frontend.reading import import_model

DATA = Path(rowcast_tools.__file__).parent / "data"


def test_the_demo_model_reads_its_frames():
    graph = import_model(DATA / "digits.tflite")
    assert (DATA / "digits.tflite").stat().st_size < 30_000
    assert graph.outputs[0].shape == (1, len((DATA / "digits.txt").read_text().split()))
    with np.load(DATA / "digits_frames.npz") as shown:
        frames, labels = shown["frames"], shown["labels"]
    guesses = [graph.evaluate((frame ^ 0x80).tobytes())[-1].argmax() for frame in frames]
    assert np.sum(guesses == labels) >= 9
