"""Profiles and benchmarks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType

from . import dimensions, table


def frame_time(profile: Mapping[str, Any]) -> str:
    return (
        f"{profile['cycles']:,} cycles per frame: {profile['ms']:,.1f} ms at "
        f"{profile['clock_mhz']} MHz ({profile['method']}, "
        "no wait states; not measured on hardware)."
    )


def profile_page(profile: Mapping[str, Any]) -> RenderableType:
    rows = table("Layer", "Op", "Shape", "Cycles", "ms", "Share", "Per MAC", text_columns=2)

    def figures(cycles: int) -> tuple[str, str, str]:
        share = cycles / profile["cycles"]
        return f"{cycles:,}", f"{share * profile['ms']:.2f}", f"{share:.1%}"

    for index, layer in enumerate(profile["layers"], 1):
        per_mac = f"{layer['cycles'] / layer['macs']:.2f}" if layer["macs"] else ""
        shape = dimensions(layer["shape"])
        rows.add_row(str(index), layer["op"], shape, *figures(layer["cycles"]), per_mac)
    for part in ("sequencer", "bytecode", "read"):
        rows.add_row("", part, "", *figures(profile[f"{part}_cycles"]))
    return Group(rows, "", frame_time(profile))


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [headings, rule, *rows]))


def benchmark_table(benchmark: Mapping[str, Any]) -> str:
    """Markdown, so that the docs can take it as it is."""

    def cell(value: float | None, form: str, unit: float = 1) -> str:
        return "" if value is None else format(value / unit, form)

    measured = [model for model in benchmark["models"] if "error" not in model]
    rows = [
        [
            model["model"],
            *(cell(model[key], ",.0f") for key in ("arena_bytes", "ram_bytes", "tflm_arena_bytes")),
            *(
                cell(model[key], ".2f", 1e6)
                for key in ("cycles", "cmsis_nn_cycles", "emlearn_cycles")
            ),
            cell(model["cmsis_nn_cycles"], ".2f", model["cycles"]),
            cell(model["compile_seconds"], ".1f"),
        ]
        for model in measured
    ]
    headings = (
        "Model", "Arena", "All RAM", "TFLM arena", "M cycles", "CMSIS-NN", "emlearn", "Speed-up",
        "Compile s",
    )  # fmt: skip
    refused = [
        f"{model['model']} is refused: {model['error'].splitlines()[0]}"
        for model in benchmark["models"]
        if "error" in model
    ]
    return "\n".join([markdown_table(headings, rows), "", *refused]).strip()
