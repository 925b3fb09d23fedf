"""What the decoders of boxes share: non-maximum suppression, in bounded RAM."""

from __future__ import annotations

from typing import Any

from .answers import best_under, keep_best

_BATCH = 64  # the candidates that one pass over the outputs sorts


def survivors(candidates: Any, overlap: float, limit: int, by_class: bool = True) -> list[Any]:
    """The best candidates that no better one overlaps. Of equals, the earlier is better.

    `candidates()` yields tuples that open with a score, a class and a box.
    """
    kept: list[Any] = []
    last: Any = None
    # There may be too many candidates to hold, so each pass takes the best that are left.
    while len(kept) < limit:
        batch: list[Any] = []
        for serial, candidate in enumerate(candidates()):
            entry = candidate[0], -serial, candidate
            if (last is None or entry < last) and _is_clear(candidate, kept, overlap, by_class):
                batch.append(entry)
                if len(batch) > 2 * _BATCH:
                    keep_best(batch, _BATCH)
        keep_best(batch, _BATCH)
        for last in batch:
            if len(kept) < limit and _is_clear(last[2], kept, overlap, by_class):
                kept.append(last[2])
        if len(batch) < _BATCH:
            break
    return kept


def _is_clear(candidate: Any, kept: list[Any], overlap: float, by_class: bool) -> bool:
    for other in kept:
        if (other[1] == candidate[1] or not by_class) and _iou(other[2], candidate[2]) > overlap:
            return False
    return True


def _iou(one: Any, other: Any) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    if width <= 0 or height <= 0:
        return 0
    areas = (one[2] - one[0]) * (one[3] - one[1]) + (other[2] - other[0]) * (other[3] - other[1])
    return float(width * height / (areas - width * height))


def edges(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def best_class(values: Any, first: int, classes: int, step: int) -> int:
    return int(best_under(values, first, first + classes * step, step, 256) - first) // step
