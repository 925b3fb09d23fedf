"""Seeded sound, models that take its features, and outside answers for both."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from model_making.flow import Flow
from support.prerequisites import missing
from support.random_layers import conv, dense
from support.state_ops import latest

RATE = 16_000
FRONT_ENDS = ("microwakeword", "micro-speech")
FEATURES = (26 / 255, -128)  # how microWakeWord quantises a model's input


def tone(hertz, seconds, level=8000, rate=RATE):
    return level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate + 0.3)


def joined(*parts):
    return np.concatenate(parts).round().clip(-32768, 32767).astype(np.int16)


def hard_sound(seed, seconds=0.06):
    """Buzzes, noise of every level, silence, clipping and clicks, each for that long."""
    rng, count = np.random.default_rng(seed), round(seconds * RATE)
    parts = [
        np.zeros(count),
        np.full(count, -32768),
        rng.choice([-32768, 32767], count),
        np.where(rng.random(count) < 0.02, -32768, rng.integers(-50, 50, count)),
        tone(rng.uniform(100, 8000), seconds, 1e9),
        tone(rng.uniform(100, 8000), seconds, 32767),
        sum(tone(n * rng.uniform(100, 220), seconds, 5000 / n) for n in range(1, 20)),
        *(rng.integers(-level, level + 1, count) for level in (1, 2 << rng.integers(14))),
    ]
    return joined(*(parts[index] for index in rng.permutation(len(parts))))


def fixed_sound():
    """Five seconds of noise, steps and square waves, by integer arithmetic alone."""
    at = np.arange(5 * RATE)
    noise = (at * at * 2_654_435_761 >> 13) % 65_536 - 32_768
    square = at * (1 + at // 2000) // 150 % 2 * 65_535 - 32_768
    kinds = [noise >> at // 4000 % 15, square, np.minimum(square, -32_768), square >> 6, at * 0]
    return np.choose(at // 1700 % len(kinds), kinds).astype(np.int16)


def library_features(sound):
    """Slices x bands, from TFLite Micro's own library, with a slice every 10 ms."""
    try:
        from pymicro_features import MicroFrontend
    except ImportError:
        missing("pymicro-features", "`pip install pymicro-features`")
    front_end, chunks = MicroFrontend(), sound[: len(sound) // 160 * 160].reshape(-1, 160)
    slices = [front_end.process_samples(chunk.tobytes()).features for chunk in chunks]
    return np.rint(25.6 * np.array([each for each in slices if each])).astype(int)


def levels_of(features):
    """ESPHome's scaling."""
    return ((features * 256 + 333) // 666 - 128).clip(max=127).astype(np.int8)


def windows_of(levels, slices, new):
    """The model's input at each step. Silence comes before the first slice."""
    levels = np.vstack([np.full((slices - new, 40), -128, np.int8), levels])
    return sliding_window_view(levels, (slices, 40))[::new, 0]


def features_in(shape, dtype="int8", quantization=FEATURES):
    samples = np.random.default_rng(0).uniform(0, 26, (6, *shape))
    return Flow.start(samples, dtype, quantization)


def mirror(*shape, **input_type):
    """A model whose output is its input."""
    return features_in(shape, **input_type).reshape(1, -1)


def streaming(classes=1, slices=3, initial=0.0, **input_type):
    """A model that remembers, like a wake word's."""
    flow = features_in((1, slices, 40), **input_type).reshape(1, slices, 1, 40)
    flow = conv(
        latest(flow, 2, initial=initial), 4, (slices + 2, 1), padding="VALID", activation="RELU"
    )
    return dense(latest(flow, 2, initial=initial).reshape(1, -1), classes)


def spotting(classes=4, slices=12):
    """A model that sees a whole window at once, like micro_speech."""
    flow = features_in((1, slices * 40)).reshape(1, slices, 40, 1)
    flow = conv(flow, 2, (4, 8), stride=(4, 8), padding="VALID", activation="RELU")
    return dense(flow.reshape(1, -1), classes).softmax()


def pitch_finder(slices=3):
    """Its classes are silence, and a tone of 500 Hz or of 3 kHz."""
    weights = np.zeros((3, slices, 40))
    weights[1, :, 6], weights[2, :, 26] = 1 / slices, 1 / slices
    weights[1, :, 26] = weights[2, :, 6] = -1 / slices
    flow, bias = mirror(1, slices, 40), np.array([8.0, 0, 0])
    return flow.dense(weights.reshape(3, -1), bias, quantization=(0.25, 0)).softmax()


def beeps(*pitches, rate=RATE):
    """Each tone lasts a quarter of a second, after 1.25 s of silence."""
    parts = ((tone(0, 1.25, 0, rate), tone(hertz, 0.25, rate=rate)) for hertz in pitches)
    return joined(*(each for pair in parts for each in pair))
