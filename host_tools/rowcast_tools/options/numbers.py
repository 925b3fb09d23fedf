"""Reads the lists of numbers that the camera's options take."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Sequence

from ..errors import RowcastError

_LARGEST = 1e30


def parse_numbers(
    value: str | float | Sequence[float], flag: str, counts: Container[int], example: str
) -> tuple[float, ...]:
    if isinstance(value, str):
        parts: Sequence[str | float] = re.split(r"\s*(?:,|:|\.\.)\s*", value.strip())
    else:
        parts = [value] if isinstance(value, (int, float)) else value
    try:
        numbers = tuple(map(float, parts))
    except (TypeError, ValueError):
        numbers = (math.nan,)
    if len(numbers) not in counts or not all(abs(each) < _LARGEST for each in numbers):
        raise RowcastError(f"{flag} cannot be {value}. Write it like {example}.")
    return tuple(int(each) if each.is_integer() else each for each in numbers)


def parse_range(value: str | Sequence[float], flag: str, example: str) -> tuple[float, float]:
    low, high = parse_numbers(value, flag, (2,), example)
    if low >= high:
        raise RowcastError(f"{flag} needs the lower number first. Write it like {example}.")
    return low, high


def parse_whole(value: str | int, flag: str, least: int, most: int) -> int:
    if not re.fullmatch(r"\d{1,9}", str(value)) or not least <= int(value) <= most:
        raise RowcastError(f"{flag} cannot be {value}. Give a whole number from {least} to {most}.")
    return int(value)
