"""Encodes the order of work as nested loops, so that a steady state is stored once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rowcast import layout

_LONGEST_PERIOD = 1024
_MOST_ROUNDS = 0xFFFF
_REPEAT_FIELDS = 3
_FURTHEST_JUMP = (1 << layout.STEP_SHIFT) - 1


def step(kind: int, operand: int = 0) -> int:
    return kind << layout.STEP_SHIFT | operand


def act(action: int, operand: int = 0) -> tuple[int, ...]:
    return (step(layout.STEP_ACT, operand << layout.ACTION_SHIFT | action),)


def halves(number: int) -> tuple[int, int]:
    return number & 0xFFFF, number >> 16


def long_step(kind: int, *numbers: int) -> tuple[int, ...]:
    return (step(layout.STEP_LONG, kind), *(half for each in numbers for half in halves(each)))


def encode(steps: Sequence[tuple[int, ...]]) -> list[int]:
    """The sequence table's fields. Short repeats fold first, and become parts of longer ones."""
    numbers: dict[tuple[tuple[int, ...], int], int] = {}

    def number(fields: tuple[int, ...], depth: int) -> int:
        return numbers.setdefault((fields, depth), len(numbers))

    parts = np.array([number(each, 0) for each in steps], int)
    period = 1
    while period <= min(len(parts) // 2, _LONGEST_PERIOD):
        same = np.concatenate([[False], parts[period:] == parts[:-period], [False]])
        runs = np.flatnonzero(same[1:] != same[:-1]).reshape(-1, 2)
        runs = runs[runs[:, 1] - runs[:, 0] >= period]
        known = list(numbers) if len(runs) else []
        kept, done = np.ones(len(parts), bool), 0
        for first, last in runs.tolist():
            first = max(first, done)
            rounds = min((last - first) // period + 1, _MOST_ROUNDS)
            body = [known[part] for part in parts[first : first + period]]
            fields = tuple(field for each, _ in body for field in each)
            depth = max(depth for _, depth in body)
            saves = len(fields) * (rounds - 1) >= _REPEAT_FIELDS
            if saves and depth < layout.MAX_NESTING and len(fields) <= _FURTHEST_JUMP:
                done = first + period * rounds
                loop = (*fields, step(layout.STEP_REPEAT, len(fields)), rounds, depth)
                parts[first] = number(loop, depth + 1)
                kept[first + 1 : done] = False
        parts = parts[kept]
        # Folding shortens the period of whatever repeats around it.
        period = 1 if done else period + 1
    known = list(numbers)
    return [*(field for part in parts for field in known[part][0]), *act(layout.ACTION_END)]
