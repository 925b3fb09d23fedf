"""Advises where to end a model whose last layers cannot run, as in many detectors."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

_MOST_OUTPUTS = 12


class Visit(NamedTuple):
    """The activations that an op reads and writes, by the names that --output-tensor takes."""

    reads: Collection[str]
    writes: Collection[str]
    failed: bool


def advice_to_cut(visits: Sequence[Visit], outputs: Sequence[str]) -> str:
    """Gives the options that keep the ops before the failures, if those are most of the model."""
    runnable: dict[str, None] = {}
    lost: set[str] = set()
    wanted = set(outputs)
    kept = 0
    for reads, writes, failed in visits:
        if failed or not lost.isdisjoint(reads):
            lost.update(writes)
            wanted.update(reads)
        else:
            runnable.update(dict.fromkeys(writes))
            kept += 1
    ends = [name for name in runnable if name in wanted]
    if not lost or 2 * kept <= len(visits) or not 0 < len(ends) <= _MOST_OUTPUTS:
        return ""
    options = " ".join(f"--output-tensor {shlex.quote(name)}" for name in ends)
    return f"The layers before these can run. To end the model there, add: {options}"
