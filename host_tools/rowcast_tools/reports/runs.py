"""The results of running frames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NotRequired, TypedDict

from rich.console import Group, RenderableType

from .bundles import ram_map, summary
from .heads import known_head, may_be_logits
from .tables import dimensions, table
from .timing import frame_time

if TYPE_CHECKING:
    from ..commands.demo import Demo, TwoStageDemo
    from ..commands.preview import Preview
    from ..commands.running.evaluating import Evaluation
    from ..commands.running.results import FoundFields, Moment, Result

_VALUES_SHOWN = 12


class Entry(TypedDict):
    """What `rowcast run --json` says about one input."""

    input: str
    label: str | int
    score: float
    outputs: list[object]
    top: NotRequired[list[tuple[str | int, float]]]
    objects: NotRequired[list[FoundFields]]
    region: NotRequired[list[tuple[float, float]]]
    steps: NotRequired[int]
    fired: NotRequired[list[Moment]]
    peak: NotRequired[Moment | None]
    saved_input: NotRequired[str]
    drawn: NotRequired[str]


def result_entry(name: str, result: Result) -> Entry:
    outputs = [output.tolist() for output in result.outputs]
    entry = Entry(input=name, label=result.label, score=result.score, outputs=outputs)
    if heard := result.hearing:
        entry["steps"], entry["fired"], entry["peak"] = (
            heard["steps"],
            heard["fired"],
            heard["peak"],
        )
    return entry


def result_page(entries: Sequence[Entry], results: Sequence[Result]) -> RenderableType:
    report, notes = results[0].bundle.report, []
    if entries[0].get("peak") and "top" not in entries[0]:
        rows = _hearing_table(entries)
    elif "objects" in entries[0]:
        rows = _object_table((entry["input"], entry["objects"]) for entry in entries)
    elif "top" not in entries[0] and (head := known_head(report)):
        rows = _output_table(entries, results)
        notes.append(head.advice)
    else:
        rows = _class_table(entries, results)
        if "top" not in entries[0] and may_be_logits(report["outputs"][0]):
            notes.append("If these scores are logits, add --probabilities.")
    if region := entries[0].get("region"):
        corners = ", ".join(f"({x:.1f}, {y:.1f})" for x, y in region)
        notes.append(f"The model saw the region with corners {corners}.")
    return Group(rows, "", *notes) if notes else rows


def _outputs(result: Result) -> str:
    return "; ".join(
        " ".join(f"{value:.3g}" for value in each.flat)
        if each.size <= _VALUES_SHOWN
        else f"{dimensions(each.shape)} values"
        for each in result.scores
    )


def _output_table(entries: Sequence[Entry], results: Sequence[Result]) -> RenderableType:
    rows = table("Input", "Outputs", text_columns=2)
    for entry, result in zip(entries, results, strict=True):
        rows.add_row(entry["input"], _outputs(result))
    return rows


def _class_table(entries: Sequence[Entry], results: Sequence[Result]) -> RenderableType:
    rows = table("Input", "Top", "Score", "Outputs", text_columns=4)
    for entry, result in zip(entries, results, strict=True):
        best = entry.get("top", [(result.label, result.score)])
        labels = "\n".join(str(label) for label, _ in best)
        scores = "\n".join(f"{score:.3f}" for _, score in best)
        rows.add_row(entry["input"], labels, scores, _outputs(result))
    return rows


def _hearing_table(entries: Sequence[Entry]) -> RenderableType:
    def word(moment: Moment) -> str:
        label = moment["label"]
        return (
            f"{label if isinstance(label, str) else f'class {label}'} at {moment['seconds']:.2f} s"
        )

    rows = table("Input", "Fired", "Peak", "Score", text_columns=3)
    for entry in entries:
        assert entry["peak"]
        fired, peak = "\n".join(map(word, entry["fired"])) or "never", entry["peak"]
        rows.add_row(entry["input"], fired, word(peak), f"{peak['score']:.3f}")
    return rows


def _object_table(found: Iterable[tuple[str, list[FoundFields]]]) -> RenderableType:
    places = ("x", "y", "left", "top", "right", "bottom")
    rows = table("Input", "Object", "Score", *map(str.title, places), text_columns=2)
    for name, objects in found:
        if not objects:
            rows.add_row(name, "none")
        for index, each in enumerate(objects):
            figures = (f"{each['score']:.3f}", *(f"{each[key]:.1f}" for key in places))
            rows.add_row("" if index else name, str(each["label"]), *figures)
    return rows


def evaluation_page(evaluation: Evaluation) -> RenderableType:
    rows = table("Class", "Taken for", "Right", "Samples", text_columns=2)
    for name, answers in evaluation["confusion"].items():
        wrong = [f"{other} ({count})" for other, count in answers.items() if other != name]
        count = sum(answers.values())
        rows.add_row(name, ", ".join(wrong[:3]), f"{answers.get(name, 0) / count:.1%}", str(count))
    total = "{accuracy:.1%} right: {correct:,} of {count:,}.".format_map(evaluation)
    return Group(rows, "", total + " --json lists every mistake." * bool(evaluation["mistakes"]))


def preview_page(preview: Preview) -> RenderableType:
    rows = table("Format", "Roughness")
    for name, roughness in preview["roughness"].items():
        rows.add_row(name, f"{roughness:.1f}")
    advice = (
        f"Open {preview['picture']}, and give --camera the format that looks right. "
        "Swapped bytes are rough; swapped colours are not."
    )
    return Group(rows, "", advice)


def demo_page(demo: Demo) -> RenderableType:
    rows = table("Digit shown", "Answer", "Score", text_columns=2)
    for result in demo["results"]:
        rows.add_row(result["truth"], str(result["label"]), f"{result['score']:.3f}")
    network = demo["network"]
    credit = (
        f"Trained on {network['data']} ({network['licence']}). It gets "
        f"{network['held_out_accuracy']:.1%} of {network['held_out_count']:,} unseen digits right."
    )
    parts = (summary("digits.rcb", demo), rows, ram_map(demo), frame_time(demo["profile"]), credit)
    return Group(*(each for part in parts for each in (part, "")))


def two_stage_page(demo: TwoStageDemo) -> RenderableType:
    found = (
        (", ".join(str(each["label"]) for each in frame["shown"]), frame["objects"])
        for frame in demo["frames"]
    )
    finder, reader = demo["arenas"]
    note = (
        f"A finder ({finder:,} bytes of arena) and a reader ({reader:,}) share one arena of "
        f"{demo['arena_bytes']:,} bytes, on an emulated Pico. The 160x120 frames show unseen "
        f"digits from {demo['network']['data']} ({demo['network']['licence']})."
    )
    return Group(_object_table(found), "", note)
