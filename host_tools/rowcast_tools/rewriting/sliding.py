"""Slides a window over a source of another length."""

from __future__ import annotations

from dataclasses import replace

from ..spans import Span


def slid(span: Span, before: int, made: int, now: int, is_pool: bool) -> tuple[Span, int]:
    """The span and the result's length for a source of `now`. The padding's rule is inferred."""

    def same(length: int) -> tuple[int, int]:
        count = -(-length // span.stride)
        return max(0, (count - 1) * span.stride + span.extent - length) // 2, count

    def count(length: int, after: int) -> int:
        return (span.padding + length + after - span.extent) // span.stride + 1

    if is_pool and made == 1 and span.taps == before > 1 and not span.padding:
        return replace(span, taps=now), 1
    if not span.padding and count(before, 0) == made:
        return span, count(now, 0)
    if same(before) == (span.padding, made):
        padding, length = same(now)
        return replace(span, padding=padding), length
    least = max(0, span.positions(made - 1)[-1] + 1 - before)
    return span, count(now, span.padding if count(before, span.padding) == made else least)
