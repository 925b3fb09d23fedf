"""The results of running frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType

from ..commands.running.results import Result
from . import dimensions, table
from .bundles import ram_map, summary
from .timing import frame_time

_VALUES_SHOWN = 12


def result_json(name: str, result: Result) -> dict[str, Any]:
    outputs = [output.tolist() for output in result.outputs]
    return {"input": name, "label": result.label, "score": result.score, "outputs": outputs}


def result_table(entries: Sequence[Mapping[str, Any]], results: Sequence[Result]) -> RenderableType:
    """`entries` are from `result_json`, with any `top` classes or `objects`."""
    if "objects" in entries[0]:
        return _object_table(entries)
    rows = table("Input", "Top", "Score", "Outputs", text_columns=4)
    for entry, result in zip(entries, results, strict=True):
        outputs = (
            " ".join(f"{value:.3g}" for value in each.flat)
            if each.size <= _VALUES_SHOWN
            else f"{dimensions(list(each.shape))} values"
            for each in result.scores
        )
        best = entry.get("top", [(result.label, result.score)])
        labels = "\n".join(str(label) for label, _ in best)
        scores = "\n".join(f"{score:.3f}" for _, score in best)
        rows.add_row(entry["input"], labels, scores, "; ".join(outputs))
    return rows


def _object_table(entries: Sequence[Mapping[str, Any]]) -> RenderableType:
    places = ("x", "y", "left", "top", "right", "bottom")
    rows = table("Input", "Object", "Score", *map(str.title, places), text_columns=2)
    for entry in entries:
        if not entry["objects"]:
            rows.add_row(entry["input"], "none")
        for index, each in enumerate(entry["objects"]):
            figures = (f"{each['score']:.3f}", *(f"{each[key]:.1f}" for key in places))
            rows.add_row("" if index else entry["input"], str(each["label"]), *figures)
    return rows


def evaluation_page(evaluation: Mapping[str, Any]) -> RenderableType:
    rows = table("Class", "Taken for", "Right", "Pictures", text_columns=2)
    for name, answers in evaluation["confusion"].items():
        wrong = [f"{other} ({count})" for other, count in answers.items() if other != name]
        count = sum(answers.values())
        rows.add_row(name, ", ".join(wrong[:3]), f"{answers.get(name, 0) / count:.1%}", str(count))
    total = "{accuracy:.1%} right: {correct:,} of {count:,}.".format_map(evaluation)
    return Group(rows, "", total + " --json lists every mistake." * bool(evaluation["mistakes"]))


def preview_page(preview: Mapping[str, Any]) -> RenderableType:
    rows = table("Format", "Roughness")
    for name, roughness in preview["roughness"].items():
        rows.add_row(name, f"{roughness:.1f}")
    advice = (
        f"Open {preview['picture']}, and give --camera the format that looks right. "
        "Swapped bytes are rough; swapped colours are not."
    )
    return Group(rows, "", advice)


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


def two_stage_page(demo: Mapping[str, Any]) -> RenderableType:
    entries = [
        {**frame, "input": ", ".join(each["label"] for each in frame["shown"])}
        for frame in demo["frames"]
    ]
    finder, reader = demo["arenas"]
    note = (
        f"A finder ({finder:,} bytes of arena) and a reader ({reader:,}) share one arena of "
        f"{demo['arena_bytes']:,} bytes, on an emulated Pico. The 160x120 frames show unseen "
        f"digits from {demo['network']['data']} ({demo['network']['licence']})."
    )
    return Group(_object_table(entries), "", note)
