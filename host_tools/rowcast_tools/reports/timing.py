"""Times: from the emulator, from a board and from the benchmark."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from .bundles import core_share
from .tables import dimensions, table

if TYPE_CHECKING:
    from ..commands.benchmarking.parts import Row
    from ..commands.benchmarking.run import Benchmark
    from ..commands.board_timing import BoardTiming, Times
    from ..commands.profile import Profile


def frame_time(profile: Profile) -> str:
    text = (
        f"{profile['cycles']:,} cycles per frame: {profile['ms']:,.1f} ms at "
        f"{profile['clock_mhz']} MHz ({profile['method']}, "
        "no wait states; not measured on hardware)."
    )
    if profile["expected_ms"] != profile["ms"]:
        text += f" With this board's firmware and buses, expect {profile['expected_ms']:,.1f} ms."
    if "core_share" in profile:
        text += f" Listening takes {core_share(profile['core_share'])}."
    return text


def profile_page(profile: Profile) -> RenderableType:
    rows = table(
        "Layer", "Op", "Shape", "Cycles", "ms", "Share", "Per MAC", "Of limit", text_columns=2
    )

    def figures(cycles: int) -> tuple[str, str, str]:
        time = cycles / profile["cycles"] * profile["ms"]
        return f"{cycles:,}", f"{time:.2f}", f"{cycles / sum(profile['core_cycles']):.1%}"

    for layer in profile["layers"]:
        per_mac = f"{layer['cycles'] / layer['macs']:.2f}" if layer["macs"] else ""
        of_limit = f"{layer['least_cycles'] / layer['cycles']:.0%}" if layer["least_cycles"] else ""
        shape = dimensions(layer["shape"])
        rows.add_row(
            str(layer["number"]), layer["op"], shape, *figures(layer["cycles"]), per_mac, of_limit
        )
    rows.add_row("", "sequencer", "", *figures(profile["sequencer_cycles"]))
    rows.add_row("", "bytecode", "", *figures(profile["bytecode_cycles"]))
    rows.add_row("", "read", "", *figures(profile["read_cycles"]))
    limit = (
        f"The limit is {profile['least_cycles_per_mac']:g} cycles per MAC: the core's multiplier "
        "and adder alone, two products at a time."
    )
    lines = [limit, frame_time(profile)]
    if len(profile["core_cycles"]) > 1:
        first, second = (f"{x:,} ({x / profile['cycles']:.0%})" for x in profile["core_cycles"])
        lines.append(
            f"Of those, core 0 works for {first} and core 1 for {second}. "
            "The table adds up the work of both."
        )
    if (worst := profile["worst_cycles"]) and worst > profile["cycles"]:
        lines.append(
            f"The time depends on the input. At worst, with no zeros to skip, it is {worst:,} "
            f"cycles: {profile['worst_ms']:,.1f} ms."
        )
    return Group(rows, "", *lines)


def bench_page(bench: BoardTiming) -> RenderableType:
    rows = table("Layer", "Op", "Measured ms", "Predicted ms", "Ratio", text_columns=2)

    def figures(times: Times) -> tuple[str, str, str]:
        measured, predicted = times["measured_ms"], times["predicted_ms"]
        return (
            f"{measured:,.2f}",
            f"{predicted:,.2f}",
            f"{measured / predicted:.2f}" if predicted else "",
        )

    for layer in bench["layers"]:
        rows.add_row(str(layer["number"]), layer["op"], *figures(layer))
    rows.add_row("", "whole frame", *figures(bench))
    note = (
        f"Measured on {bench['port']}; predicted at {bench['clock_mhz']:g} MHz "
        f"({bench['prediction']}, no wait states)."
    )
    if bench["streamed"]:
        note += " The frame did not fit in RAM, so its time includes making it as a stream."
    return Group(rows, "", note)


def _cell(value: object) -> str:
    if isinstance(value, (int, float)):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return "" if value is None else str(value)


def markdown_table(rows: Sequence[Row]) -> str:
    """The first row's keys are the headings."""
    headings = [key.replace("_", " ") for key in rows[0]]
    cells = [headings, *([*map(_cell, row.values())] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<" if isinstance(value, str) else ">" for value in rows[0].values()]
    columns = list(zip(sides, widths, strict=True))
    cells.insert(1, ["-" * (width - 1) + "-:"[side == ">"] for side, width in columns])
    forms = [f"{side}{width}" for side, width in columns]
    return "\n".join(f"| {' | '.join(map(format, line, forms))} |" for line in cells)


def benchmark_tables(benchmark: Benchmark) -> str:
    """The tables are Markdown, so that they can be pasted into the docs."""
    parts = [f"Unless a table names others, its cycles are emulated, for {benchmark['board']}."]
    for name, rows in benchmark.items():
        if isinstance(rows, list):
            measured = [row for row in rows if "error" not in row]
            parts += [f"## {name}", markdown_table(measured) if measured else "Nothing to measure."]
            parts += [
                f"{row['model']} is refused: {row['error'].splitlines()[0]}"
                for row in rows
                if "error" in row
            ]
    return "\n\n".join(parts)
