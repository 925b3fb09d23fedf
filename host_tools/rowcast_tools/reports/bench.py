"""A board's own times, beside the prediction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rich.console import Group, RenderableType

from . import table


def bench_page(bench: Mapping[str, Any]) -> RenderableType:
    rows = table("Layer", "Op", "Measured ms", "Predicted ms", "Ratio", text_columns=2)

    def figures(times: Mapping[str, Any]) -> tuple[str, str, str]:
        measured, predicted = times["measured_ms"], times["predicted_ms"]
        return (
            f"{measured:,.2f}",
            f"{predicted:,.2f}",
            f"{measured / predicted:.2f}" if predicted else "",
        )

    for index, layer in enumerate(bench["layers"], 1):
        rows.add_row(str(index), layer["op"], *figures(layer))
    rows.add_row("", "whole frame", *figures(bench))
    note = (
        f"Measured on {bench['port']}; predicted at {bench['clock_mhz']:g} MHz "
        f"({bench['prediction']}, no wait states)."
    )
    if bench["streamed"]:
        note += " The frame did not fit in RAM, so its time includes making it as a stream."
    return Group(rows, "", note)
