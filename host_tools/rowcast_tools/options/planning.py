"""Options for the planner."""

from __future__ import annotations

from dataclasses import dataclass

from .declaration import option


@dataclass(frozen=True, kw_only=True)
class PlanningOptions:
    ram: int | str | None = option(
        "Cap on all the heap that the network takes, such as 64K; or min."
    )
    arena: int | str | None = option("Cap on the arena alone.")
    priority: str = option(
        "What to make least, among the plans that fit.", "speed", ("speed", "latency", "ram")
    )
    method: str = option("How rows are ordered; auto mixes.", "auto", ("auto", "page", "band"))
    source: str = option(
        "How frames arrive; endless is a signal with no frames.",
        "buffer",
        ("buffer", "stream", "endless"),
    )
    input_size: str | None = option("Run a fully convolutional model at this size, WxH.")
    region: str | None = option("Compute only the outputs over LEFT,TOP,WIDTH,HEIGHT of the input.")
    tap: tuple[str, ...] = option("Keep this layer, by name or number, as a further output.", ())
    by_rows: tuple[str, ...] = option("Hand this output or layer to a callback, row by row.", ())
    rings: tuple[str, ...] = option(
        "Ring heights: node (the default), layer, ROWS or NAME=ROWS.", ()
    )
    pieces: int | str | None = option("Split the arena into pieces no larger than this.")
    call_ms: int | str = option("Split kernel calls that would last longer than this.", 50)
