"""What a user can ask of the compiler."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import RowcastError

if TYPE_CHECKING:
    from .boards import Board

CHOICES = {
    "weights": ("file", "mapped"),
    "kernels": ("native", "viper"),
    "method": ("auto", "page", "band"),
    "source": ("buffer", "stream"),
}


@dataclass(frozen=True)
class Options:
    """Each field is the `rowcast compile` option of the same name. None leaves it to the board."""

    board: str | Path | Board = "pico"
    ram: int | str | None = None
    arena: int | str | None = None
    weights: str | None = None
    kernels: str | None = None
    method: str = "auto"
    source: str = "buffer"
    camera: str | None = None
    labels: str | Path | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (*choices, None):
                raise RowcastError(f"--{name} must be one of {', '.join(choices)}.")


def parse_size(text: int | str, option: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([KM]?)(?:I?B)?", str(text).strip().upper())
    if not match:
        raise RowcastError(f"{option} {text} is not a size. Write it like 65536, 64K or 1M.")
    return int(float(match[1]) * {"": 1, "K": 1 << 10, "M": 1 << 20}[match[2]])
