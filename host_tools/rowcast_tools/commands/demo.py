"""A digit classifier, and a pair that finds and reads digits, from model to answer."""

from __future__ import annotations

import json
import runpy
import tempfile
from contextlib import closing
from functools import partial
from importlib.resources import as_file, files
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from ..emulator.engine import EmulatedEngine
from ..frontend.labels import read_labels
from ..ir.report import Report
from ..ir.tensors import from_stored
from ..options import Options
from ..targets.boards import load_board
from .compile import compile_model
from .profile import Profile, profile_bundle
from .running.results import FoundFields
from .running.run import run_bundle


class Answer(TypedDict):
    truth: str
    label: str | int
    score: float


class Training(TypedDict):
    """How a bundled network was trained and scored."""

    data: str
    licence: str
    held_out_count: NotRequired[int]
    held_out_accuracy: NotRequired[float]


class Demo(Report):
    results: list[Answer]  # on digits that the network was not trained on
    profile: Profile
    network: Training


class DemoFrame(TypedDict):
    shown: list[FoundFields]  # the digits that are really there
    objects: list[FoundFields]


class TwoStageDemo(TypedDict):
    arena_bytes: int
    arenas: list[int]  # what each network would need alone
    frames: list[DemoFrame]
    network: Training


def run_demo() -> Demo:
    """Compiles the bundled digit classifier for the Pico, and runs it in the emulator."""
    with as_file(files("rowcast_tools")) as package, tempfile.TemporaryDirectory() as folder:
        data, bundle = package / "data", Path(folder, "digits.rcb")
        labels = read_labels(data / "digits.txt")
        options = Options(board="pico", camera="gray:28x28", labels=labels)
        report = compile_model(data / "digits.tflite", bundle, options)
        with np.load(data / "digits_frames.npz") as held_out:
            frames, truths = held_out["frames"], held_out["labels"]
        tensors = [from_stored(each.tobytes()).reshape(report["input"]["shape"]) for each in frames]
        results: list[Answer] = [
            {"truth": labels[truth], "label": result.label, "score": result.score}
            for truth, result in zip(truths, run_bundle(bundle, tensors), strict=True)
        ]
        return {
            **report,
            "results": results,
            "profile": profile_bundle(bundle, tensors[0]),
            "network": json.loads((data / "digits.json").read_text(encoding="utf-8")),
        }


def run_two_stage_demo() -> TwoStageDemo:
    """Runs a network that finds digits and one that reads them, in one arena."""
    with (
        as_file(files("rowcast_tools")) as package,
        as_file(files("rowcast_boards") / "pico" / "two_stage.py") as example,
        tempfile.TemporaryDirectory() as folder,
    ):
        data, paths = package / "data", [Path(folder, name) for name in ("finder", "reader")]
        labels, camera = read_labels(data / "digits.txt"), "gray:160x120"
        options = (
            Options(camera=camera, scaler="area"),
            Options(camera=camera, warp=True, labels=labels),
        )
        arenas = [
            compile_model(data / f"{path.name}.tflite", path, each)["arena_bytes"]
            for path, each in zip(paths, options, strict=True)
        ]
        facts = json.loads((data / "two_stage.json").read_text(encoding="utf-8"))
        engine = partial(EmulatedEngine, core=load_board("pico").core)
        networks = runpy.run_path(str(example))["TwoStages"](*paths, max(arenas), engine=engine)
        with closing(networks), np.load(data / "two_stage_frames.npz") as held_out:
            frames: list[DemoFrame] = [
                {
                    "shown": [{"label": labels[digit], "x": x, "y": y} for digit, x, y, _ in shown],
                    "objects": [
                        found._replace(label=label, score=score)._asdict()
                        for label, score, found in networks.read(frame)
                    ],
                }
                for frame, shown in zip(held_out["frames"], facts.pop("objects"), strict=True)
            ]
        return {"arena_bytes": max(arenas), "arenas": arenas, "frames": frames, "network": facts}
