"""Adds the nodes of a recurrent layer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...ir.ops.recurrent import GateInputs, Products, Recurrent
from ...ir.scaling import Scaling
from ...ir.tensors import Shape
from . import layers, movement
from .builder import GraphBuilder, Quantization, Value
from .layers import Filters, Result


def products_of(filters: Filters) -> Products:
    """Beyond these limits every sum gives zero, or every other sum saturates."""
    factors = np.where(filters.factors < 2.0**-31, 0, np.minimum(filters.factors, 2.0**17))
    weights, bias = filters.weights.astype(np.int64), filters.bias.astype(np.int64)
    return Products(weights, bias, Scaling.of(factors))


def recurrent(
    builder: GraphBuilder, sources: Sequence[Value], inputs: Products, op: Recurrent, result: Result
) -> Value:
    """The first source is batch x steps x inputs. Two more may start the state of each batch."""
    batches, steps, depth = sources[0].dimensions
    if batches > 1:
        parts = [
            [movement.take(builder, each, {0: [batch]}, f"{result.name}/batch") for each in sources]
            for batch in range(batches)
        ]
        results = [recurrent(builder, each, inputs, op, result) for each in parts]
        return movement.concatenate(builder, results, 0, result)
    source, *start = sources
    if start:
        hidden = Result(f"{result.name}/start", Quantization(op.hidden.scale, op.hidden.zero_point))
        start[0] = layers.requantize(builder, start[0], hidden)
    first, channels = GateInputs(inputs), op.hidden.shape.channels
    source = builder.held_as(source, Shape(steps, 1, depth))
    sums = builder.add(f"{result.name}/inputs", first, [source], first.shape(steps), Quantization())
    held = [sums, *(builder.held_as(each, op.hidden.shape) for each in start)]
    shape = Shape(steps, 1, channels)
    return builder.add(result.name, op, held, shape, result.quantization, (1, steps, channels))
