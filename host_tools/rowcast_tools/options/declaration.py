"""Declares an option once, for both the API and the command line."""

from __future__ import annotations

import re
from dataclasses import field
from typing import Any

from ..errors import RowcastError


def option(text: str, default: Any = None, choices: tuple[str, ...] = ()) -> Any:
    """A default of False makes a switch, and one of () an option that may be repeated."""
    return field(default=default, metadata={"help": text, "choices": choices})


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_size(text: int | str, flag: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([KM]?)(?:I?B)?", str(text).strip().upper())
    if not match:
        raise RowcastError(f"{flag} {text} is not a size. Write it like 65536, 64K or 1M.")
    return int(float(match[1]) * {"": 1, "K": 1 << 10, "M": 1 << 20}[match[2]])
