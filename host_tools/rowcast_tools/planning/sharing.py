"""How two cores share a layer: each makes a row, or each makes half of one row's channels."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir.layer import Layer
from ..targets.costs import REFERENCE
from .plan import Pair, Part, Step
from .schedule import Task

PAIR_CYCLES = 600  # to hand a call to the second core


def can_share(task: Task, layer: Layer) -> bool:
    """Not if the layer carries something from unit to unit, in its state or its scratch."""
    carries = task.accumulates or task.has_state or layer.carries_scratch
    return not (task.is_frame or carries or layer.hook_units)


def split(layer: Layer, channels: int, calls: int) -> list[Part]:
    """At most that many calls, as even as whole blocks allow."""
    blocks = -(-channels // layer.block_channels)
    count = -(-blocks // calls)
    width, size = count * layer.block_channels, count * layer.block_bytes
    return [
        Part(width * bool(first), min(width, channels - first), size * bool(first))
        for first in range(0, channels, width)
    ]


def halves(task: Task, layer: Layer, channels: int) -> list[Part]:
    """A call for each core, to make that many channels of a row. None, if one call is quicker."""
    if not layer.block_channels or channels <= layer.block_channels:
        return []
    parts = split(layer, channels, 2)
    return parts if cycles_of(task, layer, parts[1].channels) > PAIR_CYCLES else []


def cycles_of(task: Task, layer: Layer, channels: float) -> int:
    """What these channels add to one unit."""
    whole = layer.cycles - layer.cycles_per_pass
    return int(whole * channels) // task.shape.channels // task.units


def in_pairs(node: int, parts: Sequence[Part]) -> list[Step]:
    """The steps of one unit whose parts run two at a time."""
    steps: list[Step] = []
    for number, part in enumerate(parts):
        steps += [Pair()] * (number % 2 == 0 and number + 1 < len(parts))
        steps += [part] if number else [node, part]
    return steps


def waiting_cycles(errands: int, others: int) -> int:
    """What errands fail to save, if the rest of their segment takes `others` on two cores.

    At best they save half their cycles. The other layers' rows come unevenly between them.
    """
    return errands // 2 - errands * others // max(1, errands + 2 * others)


def saved_cycles(task: Task, layer: Layer, pairs_rows: bool, parts: Sequence[Part]) -> int:
    """How much sooner the layer ends on two cores. `parts` are its calls, if its units are long."""
    if not can_share(task, layer):
        return layer.cycles // 2 * task.has_errands
    pairs = task.units // 2 * (pairs_rows and not parts)
    saved = pairs * (layer.cycles // task.units + REFERENCE.unit - PAIR_CYCLES)
    for part in (parts or halves(task, layer, task.shape.channels))[1::2]:
        saved += (task.units - 2 * pairs) * (cycles_of(task, layer, part.channels) - PAIR_CYCLES)
    return max(saved, 0)
