"""Scores a classifier on labelled samples, through its whole camera path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import TypedDict

from ...bundle.container import BundleFile, open_bundle
from ...errors import RowcastError
from ...pictures.class_folders import Classes
from ...pictures.inputs import files_in
from .hearing import takes_sound
from .intake import Input, inputs_of, steps_of, suffixes_of, tables_in
from .run import run_bundle


class Mistake(TypedDict):
    input: str
    truth: str
    label: str
    score: float


class Evaluation(TypedDict):
    on: str
    count: int
    correct: int
    accuracy: float
    confusion: dict[str, dict[str, int]]  # for each true class, how often each answer came
    mistakes: list[Mistake]


def evaluate_bundle(
    bundle: str | Path,
    folder: str | Path,
    on: str = "emulator",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    """`folder` has a subfolder for each class, named by its label or its number, or is CSV."""
    opened = open_bundle(bundle)
    classes = _classes_of(opened)
    given, inputs = Path(folder), inputs_of(opened.report)
    sources: Sequence[Input]
    if tables := tables_in(given, opened.report):
        sources = samples = [each for path in tables for each in inputs.samples_in(path)]
        truths = classes.truths_of(samples, given)
    else:
        by_path = classes.truths(given, files_in(given, suffixes_of(opened.report)))
        sources, truths = list(by_path), list(by_path.values())
    if not truths:
        kind = "sounds" if takes_sound(opened.report) else "pictures"
        raise RowcastError(f"{folder} holds no {kind}. Put them in a subfolder for each class.")
    # Automatic contrast learns from the frame before, which for a still scene is the same one.
    repeats = 2 if opened.report["frames"]["settings"].get("contrast") == "auto" else 1
    runs = [[*steps_of(each, opened.report)] for each in sources]
    if opened.report.get("takes_sequences"):  # Each tensor of a stack is then a sample of its own.
        truths = [truth for truth, steps in zip(truths, runs, strict=True) for _ in steps]
        sources = [step for steps in runs for step in steps]
        runs = [[each] for each in sources]
    runs = [steps * repeats if len(steps) == 1 else steps for steps in runs]
    results = run_bundle(bundle, [step for steps in runs for step in steps], on, progress)
    answers: dict[str, Counter[str]] = {truth.name: Counter() for truth in sorted(truths)}
    mistakes: list[Mistake] = []
    is_last = (at == len(steps) - 1 for steps in runs for at in range(len(steps)))
    pairs = zip(sources, truths, compress(results, is_last), strict=True)
    for source, truth, result in pairs:
        answer = classes.answer(result.class_number, float(result.scores[0].max()))
        if result.hearing and result.scores[0][0].size == 1:
            answer = int(bool(result.hearing["fired"]))
        label = truth.name if answer in truth.numbers else classes.name(answer)
        answers[truth.name][label] += 1
        if answer not in truth.numbers:
            mistakes.append(
                {"input": str(source), "truth": truth.name, "label": label, "score": result.score}
            )
    return {
        "on": on,
        "count": len(truths),
        "correct": len(truths) - len(mistakes),
        "accuracy": 1 - len(mistakes) / len(truths),
        "confusion": {name: dict(each.most_common()) for name, each in answers.items()},
        "mistakes": mistakes,
    }


def _classes_of(bundle: BundleFile) -> Classes:
    port = bundle.report["outputs"][0]
    if sum(side > 1 for side in port["shape"]) > 1:
        raise RowcastError(
            "eval scores classifiers, and this network's output has shape "
            f"{tuple(port['shape'])}. To see what it finds, use `rowcast run --decode` with --draw."
        )
    return Classes(port["shape"], port["dtype"], port["scale"], port["zero_point"], bundle.labels)
