"""Joins a layer's routine and its chain's into one, which calls each in turn."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from functools import cache

from rowcast import layout

from ...ir.layer import Fold, Layer, padded
from ...targets.isa.base import Isa
from ..expansion import inline, tidy, tree
from ..expansion.builder import Builder, generator
from ..expansion.tree import Expression, Operation
from .assembly import Routine, compile_routine, link
from .entry import unit_cost
from .library import nearby, replacements_for
from .selection import call


def folded_layer(fold: Fold, isa: Isa) -> Layer:
    """The chain's weights follow the layer's, so they come with its last pass."""
    first, chain, shape = fold.first, fold.chain, fold.shape
    weights = padded(first.weights, chain.alignment)
    blocks = (first.block_channels, first.block_bytes) if fold.may_split else None
    caller = _caller(
        isa,
        operand=fold.operand,
        other_slot=fold.other_slot,
        channels=shape.channels if blocks else 0,
        blocks=blocks,
        chain_at=len(weights) if chain.weights else 0,
    )
    routines = {"": caller, "first": Routine(first.code, ()), "chain": Routine(chain.code, ())}
    code, cycles = link(routines, isa)[0], first.cycles + chain.cycles
    return replace(
        first,
        kernel=f"folded_{hashlib.sha256(code).hexdigest()[:16]}",
        parameters={layout.NODE_COST: unit_cost(cycles // shape.height)},
        weights=weights + chain.weights,
        code=code,
        block_channels=first.block_channels if blocks else 0,
        tail_bytes=len(weights) + len(chain.weights) - len(first.weights),
        scratch_bytes=max(first.scratch_bytes, chain.scratch(shape.channels)),
        in_place=False,
        # The layer may write over a source row that the chain has yet to read.
        overlap_gap=None if fold.other_slot else first.overlap_gap,
        alignment=max(first.alignment, chain.alignment),
        cycles=cycles,
    )


@cache
def _caller(isa: Isa, **constants: object) -> Routine:
    return compile_routine(tidy(inline(_call_both, replacements_for(isa), **constants)), isa)


@generator
def _call_both(
    code: Builder,
    record: Expression,
    *,
    operand: int,
    other_slot: int,
    channels: int,
    blocks: tuple[int, int] | None,
    chain_at: int,
) -> None:
    """The call that makes a row's last channels rewrites its record as one for the chain."""

    def field(word: int) -> Expression:
        return tree.load(4, record, word)

    code.foreign(call("first"), record, results=0)
    record = nearby(code, record)  # The call has left it on the stack.
    end = field(layout.CALL_FIRST_CHANNEL) + field(layout.CALL_CHANNELS)
    with code.when(not blocks or Operation("==", (end, channels))):
        if chain_at:
            weights = code.variable(field(layout.CALL_WEIGHTS) + chain_at)
            if blocks:  # This call's weights start after the blocks of the earlier channels.
                earlier = code.variable(field(layout.CALL_FIRST_CHANNEL))
                with code.when(earlier), code.repeat("!=", earlier, 0):
                    code.assign(earlier, earlier - blocks[0])
                    code.assign(weights, weights - blocks[1])
            code.store(4, record, layout.CALL_WEIGHTS, weights)
        if other_slot:
            other = field(layout.CALL_ROWS + 2 * other_slot)
            code.store(4, record, layout.CALL_ROWS + 2 * (1 - operand), other)
        else:
            code.store(4, record, layout.CALL_TOP, field(layout.CALL_ROW))
        code.store(4, record, layout.CALL_ROWS + 2 * operand, field(layout.CALL_OUTPUT))
        code.foreign(call("chain"), record, results=0)
