"""The results of running frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType

from ..running.results import Result
from . import dimensions, table
from .bundles import ram_map, summary
from .timing import frame_time

_VALUES_SHOWN = 12


def result_json(name: str, result: Result) -> dict[str, Any]:
    outputs = [output.tolist() for output in result.outputs]
    return {"input": name, "label": result.label, "score": result.score, "outputs": outputs}


def result_table(names: Sequence[str], results: Sequence[Result]) -> RenderableType:
    rows = table("Input", "Top", "Score", "Outputs", text_columns=4)
    for name, result in zip(names, results, strict=True):
        outputs = (
            " ".join(f"{value:.3g}" for value in each.flat)
            if each.size <= _VALUES_SHOWN
            else f"{dimensions(list(each.shape))} values"
            for each in result.scores
        )
        rows.add_row(name, str(result.label), f"{result.score:.3f}", "; ".join(outputs))
    return rows


def demo_page(demo: Mapping[str, Any]) -> RenderableType:
    rows = table("Digit shown", "Answer", "Score", text_columns=2)
    for result in demo["results"]:
        rows.add_row(result["truth"], result["label"], f"{result['score']:.3f}")
    network = demo["network"]
    credit = (
        f"Trained on {network['data']} ({network['licence']}). It gets "
        f"{network['held_out_accuracy']:.1%} of {network['held_out_count']:,} unseen digits right."
    )
    parts = (summary("digits.rcb", demo), rows, ram_map(demo), frame_time(demo["profile"]), credit)
    return Group(*(each for part in parts for each in (part, "")))
