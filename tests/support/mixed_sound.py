"""Draws a model of sound and the microphone's options, with a mixed case's board and plan."""

import json
from dataclasses import fields
from itertools import pairwise
from typing import NamedTuple

from rowcast_tools import Options
from rowcast_tools.options.planning import PlanningOptions
from rowcast_tools.options.target import TargetOptions
from rowcast_tools.sounds.front_ends import front_end_of
from support import sounds
from support.mixed_cases import Dice, draw_case
from support.oracle import Oracle

_SHARED = {field.name for group in (PlanningOptions, TargetOptions) for field in fields(group)}
_STEPS = 4


class SoundCase(NamedTuple):
    options: dict
    chunks: list[bytes]
    expected: list  # for each step, each output's values


def draw_sound_case(seed, folder):
    """Writes the model to the folder. test_front_end.py vouches for the host's features."""
    dice, drawn = Dice(f"{seed} sound"), draw_case(seed).options
    options = {name: drawn[name] for name in drawn.keys() & _SHARED - {"source"}}
    if options["board"].name == "unix":
        options.pop("kernels", None)
    options["microphone"] = sounds.FRONT_ENDS[seed % 2]
    if seed % 4 == 2:
        micro = {"probability_cutoff": 0.5, "sliding_window_size": 2, "feature_step_size": 20}
        (folder / "word.json").write_text(
            json.dumps({"wake_word": "", "version": 2, "micro": micro})
        )
        options["wake_manifest"] = folder / "word.json"
    front_end = front_end_of(Options(**options))
    if seed % 3:
        slices, new = dice.randint(9, 14), dice.choice([1, 2, 3])
        flow = sounds.spotting(dice.randint(2, 4), slices)
        options["hop_ms"] = new * front_end.slice_ms
    else:
        slices = new = dice.randint(1, 3)
        flow = sounds.streaming(dice.randint(1, 3), slices)
    (folder / "model.tflite").write_bytes(model := flow.to_bytes())
    options["tap"] = tap = dice.maybe(0.5, ("microphone/features",)) or ()

    sound = sounds.hard_sound(seed, 0.03)[: front_end.samples_for(_STEPS * new)]
    levels, oracle = sounds.levels_of(front_end.features_of(sound)), Oracle(model)
    shape = flow.writer.tensors[flow.writer.inputs[0]].shape
    expected = [
        [each.ravel().tolist() for each in oracle.run(window.reshape(shape)).outputs]
        + [window[-new:].ravel().tolist()] * len(tap)
        for window in sounds.windows_of(levels, slices, new)
    ]
    data = sound.tobytes()
    cuts = [0, *sorted(dice.sample(range(len(data)), 6)), len(data)]
    return SoundCase(options, [data[start:stop] for start, stop in pairwise(cuts)], expected)
