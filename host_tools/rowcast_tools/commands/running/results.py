"""A frame's outputs, as the original model would return them."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from rowcast import layout

from ...bundle.container import BundleFile
from ...files import ARRAYS, write_whole
from ...ir.tensors import to_stored
from .aiming import View

# An object that a decoder found, as JSON: its label, its score, its place and its points.
FoundFields = dict[str, str | float | list[list[float]]]


class Moment(TypedDict):
    seconds: float  # from the clip's start to the end of the step's sound
    label: str | int
    score: float


class Hearing(TypedDict):
    steps: int
    fired: list[Moment]
    peak: Moment | None  # the highest score of any word


@dataclass(frozen=True)
class Result:
    outputs: list[NDArray[Any]]  # the model's order, shapes and dtypes
    scores: list[NDArray[np.float32]]  # the outputs as real values
    label: str | int  # the first output's best class
    score: float
    class_number: int  # the number of that class
    # The decoders need each output as it lies in the arena, and the bundle that describes it.
    stored: list[bytes] = field(repr=False)
    bundle: BundleFile = field(repr=False)
    view: View | None = None  # where the warp was aimed, if it was
    hearing: Hearing | None = None  # For a clip, `outputs` and `scores` stack all its steps.


def result_of(bundle: BundleFile, raw: Sequence[bytes], view: View | None = None) -> Result:
    """`raw` holds the bytes of each `net.raw(index)`."""
    outputs, scores, stored = [], [], []
    for port, data in zip(bundle.report["outputs"], raw, strict=True):
        unsigned = port["dtype"] == "uint8"
        levels = np.frombuffer(data, np.uint8 if unsigned else np.int8)
        stored.append(data if unsigned else to_stored(levels))
        steps = levels.astype(np.float64) - (port["zero_point"] + 128 * unsigned)
        if steps.size != np.prod(port["shape"]):  # an index among over 256 values takes two bytes
            steps = steps[::2] + 256 * steps[1::2]
        scores.append(np.asarray(steps * port["scale"], np.float32).reshape(port["shape"]))
        values = levels if port["dtype"] in ("int8", "uint8") else scores[-1]
        outputs.append(values.astype(port["dtype"]).reshape(port["shape"]))
    first = bundle.manifest["outputs"][0]
    best = int(scores[0].argmax()) // first[layout.OUTPUT_CLASS_STEP] % first[layout.OUTPUT_CLASSES]
    score = float(scores[0].max())
    if first[layout.OUTPUT_IS_INDEX]:
        return Result(outputs, scores, int(score), 1.0, int(score), stored, bundle, view)
    label = bundle.labels[best] if best < len(bundle.labels) else best
    return Result(outputs, scores, label, score, best, stored, bundle, view)


def save_results(path: str | Path, results: Sequence[Result]) -> None:
    """Writes `output0`, `output1`, ... Several frames stack along a new first axis.

    The steps of several clips follow each other on that axis, and `steps` counts each clip's.
    """
    steps = [result.hearing["steps"] for result in results if result.hearing]
    join = np.concatenate if steps else np.stack
    arrays: dict[str, Any] = {
        f"output{index}": each[0] if len(results) == 1 else join(each)
        for index, each in enumerate(zip(*(result.outputs for result in results), strict=True))
    }
    if len(steps) > 1:
        arrays["steps"] = np.array(steps)
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    write_whole(path, archive.getvalue(), ARRAYS)
