"""Options for the planner."""

from __future__ import annotations

from dataclasses import dataclass

from .declaration import option
from .shared import SourceOptions


@dataclass(frozen=True, kw_only=True)
class PlanningOptions(SourceOptions):
    ram: int | str | None = option(
        "The free heap that it must load and run in, such as 64K; or min."
    )
    arena: int | str | None = option("Cap on the arena alone.")
    priority: str = option(
        "What to make least, among the plans that fit.", "speed", ("speed", "latency", "ram")
    )
    weights: str | None = option(
        "Where the weights live. By default, as the board offers.", choices=("file", "mapped")
    )
    method: str = option("How rows are ordered; auto mixes.", "auto", ("auto", "page", "band"))
    rings: tuple[str, ...] = option(
        "Ring heights: node (the default), layer, ROWS or NAME=ROWS.", ()
    )
    pieces: int | str | None = option("Split the arena into pieces no larger than this.")
    call_ms: int | str = option("Split kernel calls that would last longer than this.", 50)
    cores: int | str = option("2 shares the work with an RP2040's or RP2350's second core.", 1)

    @property
    def caps_arena_alone(self) -> bool:
        return self.arena is not None and self.ram is None
