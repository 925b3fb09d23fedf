"""What a bundle holds and needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from . import dimensions, table

Report = Mapping[str, Any]
_MAP_COLUMNS = 48
_PARTS = {"page": ("#", "cyan"), "band": ("=", "green"), "other": (":", "yellow")}


def summary(name: str, report: Report) -> RenderableType:
    board, ram = report["board"], report["ram"]
    lines = {
        "Bundle": f"{name}, for {board['name']}, with {report['kernels']} kernels",
        "RAM": f"{report['ram_bytes']:,} bytes: {ram['arena']:,} of arena, {ram['code']:,} of "
        f"code, {ram['tables']:,} of tables. "
        + _verdict(report["ram_bytes"], board["heap_bytes"], "heap"),
        "Flash": f"{report['bundle_bytes']:,} bytes. "
        + _verdict(report["bundle_bytes"], board["flash_bytes"], "filesystem"),
        "Weights": _weights(report),
        "Work": f"{report['macs_executed']:,} MACs per frame",
        "Frames": _frames(report),
        "Outputs": ", ".join(f"{p['dtype']} {dimensions(p['shape'])}" for p in report["outputs"]),
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for line in lines.items():
        grid.add_row(*line)
    return grid


def _verdict(needed: int, available: int, place: str) -> str:
    return (
        f"It {'fits' if needed <= available else 'does NOT fit'} the stock {place} ({available:,})."
    )


def _weights(report: Report) -> str:
    if report["weights"] == "file":
        return "read from the bundle's file during each frame"
    return "read in place from ROMFS or a buffer; from any other file they are first copied to RAM"


def _frames(report: Report) -> str:
    frames, port = report["frames"], report["input"]
    seen = f"which the model sees as {frames['normalisation']}"
    if frames["camera"]:
        warp = report.get("warp")
        held = f". The warp keeps {warp['upper_rows']} rows in the arena" if warp else ""
        return f"{frames['camera']} pixels, {seen}{held}"
    text = f"the model's own {port['dtype']} {dimensions(port['shape'])} tensor"
    if frames["pixels"]:
        return f"{text}. For a camera's pixels, {seen}, add --camera {frames['pixels']}"
    return text


def layer_table(report: Report) -> RenderableType:
    layers = table("Layer", "Op", "Shape", "Rows kept", "Weights", "MACs", text_columns=2)
    last_of_segment = {segment["last"] for segment in report["segments"]}
    for index, layer in enumerate(report["layers"]):
        rows = layer["ring"][1]
        layers.add_row(
            str(index),
            layer["op"],
            dimensions(layer["shape"]),
            "page" if rows == layer["shape"][0] else str(rows),
            f"{layer['weight_bytes']:,}",
            f"{layer['macs']:,}",
            end_section=index in last_of_segment,
        )
    return layers


def ram_map(report: Report) -> RenderableType:
    """One line per segment: where its rings lie in the arena, and what else it holds."""
    arena = report["span"]
    rows = table("Layers", f"Arena, 0 to {arena:,}", "In use", text_columns=2)
    for segment in report["segments"]:
        first, last = segment["first"], segment["last"]
        cells = [(".", "dim")] * _MAP_COLUMNS
        for part, _, offset, size in sorted(segment["extents"], key=lambda extent: extent[3]):
            start, stop = (round(edge * _MAP_COLUMNS / arena) for edge in (offset, offset + size))
            cells[start:stop] = [_PARTS.get(part, _PARTS["other"])] * (stop - start)
        span = f"{first}-{last}" if last != first else str(first)
        rows.add_row(span, Text.assemble(*cells), f"{segment['bytes']:,}")
    legend = Text.assemble(
        _PARTS["page"], " pages  ", _PARTS["band"], " bands  ",
        _PARTS["other"], " weights, scratch and counters",
    )  # fmt: skip
    return Group(rows, legend)
