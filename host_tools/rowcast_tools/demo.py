"""A digit classifier, from model to answer, with nothing but what pip installed."""

from __future__ import annotations

import json
import tempfile
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import numpy as np

from .compiler import compile_model
from .graph import from_stored
from .labels import read_labels
from .options import Options
from .profiling import profile_bundle
from .running import run_bundle


def run_demo() -> dict[str, Any]:
    """The compiler's report, with `results` on held-out digits, a `profile` and the `network`."""
    with as_file(files("rowcast_tools")) as package, tempfile.TemporaryDirectory() as folder:
        data, bundle = package / "data", Path(folder, "digits.rcb")
        labels = read_labels(data / "digits.txt")
        options = Options(board="pico", camera="gray:28x28", labels=labels)
        report = compile_model(data / "digits.tflite", bundle, options)
        with np.load(data / "digits_frames.npz") as held_out:
            frames, truths = held_out["frames"], held_out["labels"]
        tensors = [from_stored(each.tobytes()).reshape(report["input"]["shape"]) for each in frames]
        results = [
            {"truth": labels[truth], "label": result.label, "score": result.score}
            for truth, result in zip(truths, run_bundle(bundle, tensors), strict=True)
        ]
        return {
            **report,
            "results": results,
            "profile": profile_bundle(bundle, tensors[0]),
            "network": json.loads((data / "digits.json").read_text(encoding="utf-8")),
        }
