"""What a set of bundles needs when they take turns in one arena."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TypedDict

from ..bundle.container import inspect_bundle
from ..errors import RowcastError


class BundleArena(TypedDict):
    path: str
    arena_bytes: int
    pieces: Sequence[int]


class SharedArena(TypedDict):
    arena_bytes: int
    pieces: list[int]
    ram_bytes: int  # at most, with all loaded, since code that they share is counted for each
    bundles: list[BundleArena]


def shared_arena(bundles: Sequence[str | Path]) -> SharedArena:
    """Each piece is as large as the largest that any of the bundles needs in its place."""
    if not bundles:
        raise RowcastError("No bundles were given. Name one or more.")
    reports = [inspect_bundle(bundle) for bundle in bundles]
    pieces = [max(sizes) for sizes in zip_longest(*(r["pieces"] for r in reports), fillvalue=0)]
    besides = sum(report["ram_bytes"] - report["arena_bytes"] for report in reports)
    return {
        "arena_bytes": sum(pieces),
        "pieces": pieces,
        "ram_bytes": sum(pieces) + besides,
        "bundles": [
            {"path": str(path), "arena_bytes": report["arena_bytes"], "pieces": report["pieces"]}
            for path, report in zip(bundles, reports, strict=True)
        ],
    }
