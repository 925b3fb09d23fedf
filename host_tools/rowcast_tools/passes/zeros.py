"""Finds what share of each convolution's inputs is usually zero, so that it may skip them.

The share only chooses among microkernels that all give the same results.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..ir.graph import Graph
from ..ir.ops.convolution import Convolution
from ..ir.tensors import STORED_OFFSET, Int8Array, Shape

_MOST_INPUTS = 4
_MOST_MACS = 16_000_000  # bounds the time that further inputs add to a compile


def with_zero_shares(graph: Graph, typical_inputs: Sequence[Int8Array]) -> Graph:
    """Runs the network on typical inputs if there are some, or else on made-up pictures."""
    readers = [
        index
        for index, node in enumerate(graph.nodes)
        if isinstance(node.op, Convolution)
        and graph.source_tensors(node)[0].zero_point == -STORED_OFFSET
    ]
    if not readers:
        return graph
    shape = graph.nodes[graph.input.node].tensor.shape
    count = max(1, min(_MOST_INPUTS, _MOST_MACS // graph.macs))
    inputs = [each for each in typical_inputs if each.shape == shape][:count]
    inputs = inputs or [scene(shape, seed) for seed in range(count)]
    runs = [_zero_shares(graph, each, readers) for each in inputs]
    nodes = list(graph.nodes)
    for index, share in zip(readers, np.mean(runs, axis=0), strict=True):
        op = nodes[index].op
        assert isinstance(op, Convolution)
        nodes[index] = replace(nodes[index], op=replace(op, zero_share=float(share)))
    return replace(graph, nodes=tuple(nodes))


def scene(shape: Shape, seed: int) -> Int8Array:
    """Noise with a photograph's statistics: more contrast in large features, and muted colours."""
    rng, (height, width, _) = np.random.default_rng(seed), shape
    noise = rng.normal(size=(height, width, 1)) + 0.3 * rng.normal(size=shape)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
    frequency[0, 0] = 1
    spectrum = np.fft.fft2(noise, axes=(0, 1)) / frequency[..., None] ** 1.3
    values = np.fft.ifft2(spectrum, axes=(0, 1)).real
    levels = 55 * (values - values.mean()) / (values.std() or 1)
    return np.asarray(levels.clip(-128, 127), np.int8)


def _zero_shares(graph: Graph, given: Int8Array, readers: Sequence[int]) -> list[float]:
    values = {graph.input.node: given}
    sources = [graph.nodes[reader].sources[0] for reader in readers]
    for index, node in enumerate(graph.nodes[: max(sources) + 1]):
        if index not in values and node.sources and set(node.sources) <= values.keys():
            inputs = [values[source] for source in node.sources]
            values[index] = node.op.evaluate(inputs, graph.source_tensors(node), node.tensor)
    return [float(np.mean(values.get(each, 0) == -STORED_OFFSET)) for each in sources]
