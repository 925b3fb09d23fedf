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
    method: str = option("How rows are ordered; auto mixes.", "auto", ("auto", "page", "band"))
    source: str = option("How frames arrive.", "buffer", ("buffer", "stream"))
