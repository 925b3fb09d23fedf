"""Layers that work value by value. Any chain of them on one tensor becomes a single table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...ir.ops.elementwise import EVERY_VALUE, Lookup
from ...ir.tensors import Int8Array
from ..problems import Problem
from .builder import INPUT_NODE, Constant, GraphBuilder, Quantization, Value


class Chain(NamedTuple):
    """A value as `table` applied to `root`. The table has a row per channel, or one for all."""

    root: Value
    table: Int8Array


def chain_of(builder: GraphBuilder, value: Value) -> Chain:
    """Looks through a table that made the value, to its source. `value` comes from `held`."""
    op = builder.node_of(value).op
    if isinstance(op, Lookup) and value.node != INPUT_NODE:
        return Chain(replace(builder.source_of(value), dimensions=value.dimensions), op.table)
    return Chain(value, EVERY_VALUE)


class CommonChain(NamedTuple):
    """Each operand as a table applied to `root`, and then transposed by `axes`."""

    root: Value
    axes: tuple[int, ...]
    tables: list[Int8Array]


def common_chain(builder: GraphBuilder, operands: Sequence[Value | Constant]) -> CommonChain | None:
    """Finds the one tensor that the operands are all functions of. Single numbers are allowed."""
    values = [each for each in operands if isinstance(each, Value)]
    if len({(each.dimensions, each.axes) for each in values}) != 1:
        return None
    roots, tables = [], []
    for operand in operands:
        if isinstance(operand, Value):
            root, table = chain_of(builder, builder.held(operand.untransposed))
            roots.append(root)
        elif (table := operand.values.ravel()).size > 1:
            return None
        tables.append(table)
    is_one = len({root.node for root in roots}) == 1
    return CommonChain(roots[0], values[0].axes, tables) if is_one else None


def not_one_tensor(kind: str) -> Problem:
    return Problem(
        f"{kind} is supported only on functions of one tensor, and single numbers",
        "Write it with a maximum, a minimum or a product, or end the model before it.",
    )


def add_chain(builder: GraphBuilder, chain: Chain, name: str, quantization: Quantization) -> Value:
    root, table = chain
    if root.quantization == quantization and (table == EVERY_VALUE).all():
        return replace(root, dtype="int8")
    shape = builder.shape_of(root)
    return builder.add(name, Lookup(table), [root], shape, quantization, root.dimensions)


def look_up(
    builder: GraphBuilder, source: Value, table: Int8Array, name: str, quantization: Quantization
) -> Value:
    """Each int8 value `v` becomes `table[v + 128]`."""
    if source.quantization == quantization and (table == EVERY_VALUE).all():
        return replace(source, dtype="int8")
    root, earlier = chain_of(builder, builder.held(source.untransposed))
    chain = Chain(root, table[earlier.astype(np.intp) + 128])
    return add_chain(builder, chain, name, quantization).transposed(source.axes)
