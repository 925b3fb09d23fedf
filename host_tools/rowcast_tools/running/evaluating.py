"""Scores a classifier on labelled pictures, through its whole camera path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from ..camera.inputs import files_in
from ..errors import RowcastError
from ..packing.container import BundleFile, open_bundle
from . import run_bundle


def evaluate_bundle(
    bundle: str | Path,
    folder: str | Path,
    on: str = "emulator",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """`folder` has a subfolder for each class, named by its label or its number."""
    opened = open_bundle(bundle)
    names = _class_names(opened)
    truths = _labelled_files(Path(folder), names)
    # Automatic contrast learns from the frame before, which for a still scene is the same one.
    repeats = 2 if opened.report["frames"]["settings"].get("contrast") == "auto" else 1
    results = run_bundle(bundle, [path for path in truths for _ in range(repeats)], on, progress)
    answers: dict[int, Counter[str]] = {truth: Counter() for truth in sorted(set(truths.values()))}
    mistakes = []
    pairs = zip(truths.items(), islice(results, repeats - 1, None, repeats), strict=True)
    for (path, truth), result in pairs:
        scores = result.scores[0].ravel()
        # A lone score is the probability of class 1.
        answer = int(scores.argmax() if len(scores) > 1 else scores[0] >= 0.5)
        answers[truth][names[answer]] += 1
        if answer != truth:
            wrong = {"truth": names[truth], "label": names[answer], "score": result.score}
            mistakes.append({"input": str(path), **wrong})
    return {
        "on": on,
        "count": len(truths),
        "correct": len(truths) - len(mistakes),
        "accuracy": 1 - len(mistakes) / len(truths),
        "confusion": {names[truth]: dict(each.most_common()) for truth, each in answers.items()},
        "mistakes": mistakes,
    }


def _class_names(bundle: BundleFile) -> list[str]:
    shape = bundle.report["outputs"][0]["shape"]
    if sum(side > 1 for side in shape) > 1:
        raise RowcastError(
            f"eval scores classifiers, and this network's output has shape {tuple(shape)}. "
            "To see what it finds, use `rowcast run --decode` with --draw."
        )
    classes = max(2, *shape, 1)
    return bundle.labels if len(bundle.labels) == classes else list(map(str, range(classes)))


def _labelled_files(folder: Path, names: list[str]) -> dict[Path, int]:
    numbers = {str(number): number for number in range(len(names))}
    numbers |= {name.casefold(): number for number, name in enumerate(names)}
    truths = {}
    for path in files_in(folder):
        name, *rest = path.relative_to(folder).parts
        if not rest or name.casefold() not in numbers:
            shown = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
            raise RowcastError(
                f"{path} is not in a class's folder. Name each subfolder of {folder} by a label "
                f"or a class number: {shown}. Labels come from `rowcast compile --labels`."
            )
        truths[path] = numbers[name.casefold()]
    if not truths:
        raise RowcastError(f"{folder} holds no pictures. Put them in a subfolder for each class.")
    return truths
