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
    rows = table(
        "Layer", "Op", "Shape", "Cycles", "ms", "Share", "Per MAC", "Of limit", text_columns=2
    )

    def figures(cycles: int) -> tuple[str, str, str]:
        share = cycles / profile["cycles"]
        return f"{cycles:,}", f"{share * profile['ms']:.2f}", f"{share:.1%}"

    for index, layer in enumerate(profile["layers"], 1):
        per_mac = f"{layer['cycles'] / layer['macs']:.2f}" if layer["macs"] else ""
        of_limit = f"{layer['least_cycles'] / layer['cycles']:.0%}" if layer["least_cycles"] else ""
        shape = dimensions(layer["shape"])
        rows.add_row(str(index), layer["op"], shape, *figures(layer["cycles"]), per_mac, of_limit)
    for part in ("sequencer", "bytecode", "read"):
        rows.add_row("", part, "", *figures(profile[f"{part}_cycles"]))
    limit = (
        f"The limit is {profile['least_cycles_per_mac']:g} cycles per MAC: the core's multiplier "
        "and adder alone, two products at a time."
    )
    return Group(rows, "", limit, frame_time(profile))


def _cell(value: object) -> str:
    if isinstance(value, (int, float)):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return "" if value is None else str(value)


def markdown_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """The first row's keys are the headings."""
    headings = [key.replace("_", " ") for key in rows[0]]
    cells = [headings, *([*map(_cell, row.values())] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<" if isinstance(value, str) else ">" for value in rows[0].values()]
    columns = list(zip(sides, widths, strict=True))
    cells.insert(1, ["-" * (width - 1) + "-:"[side == ">"] for side, width in columns])
    forms = [f"{side}{width}" for side, width in columns]
    return "\n".join(f"| {' | '.join(map(format, line, forms))} |" for line in cells)


def benchmark_tables(benchmark: Mapping[str, Any]) -> str:
    """Markdown, so that the docs can take it as it is."""
    parts = [f"Unless a table names others, its cycles are emulated, for {benchmark['board']}."]
    for name, rows in benchmark.items():
        if name != "board":
            measured = [row for row in rows if "error" not in row]
            parts += [f"## {name}", markdown_table(measured) if measured else "Nothing to measure."]
            parts += [
                f"{row['model']} is refused: {row['error'].splitlines()[0]}"
                for row in rows
                if "error" in row
            ]
    return "\n\n".join(parts)
