"""Gives each layer vector code, unless none suits it or scalar code would be quicker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from rowcast import layout

from ....ir.graph import Graph, Node
from ....ir.layer import ConvolutionSpec, Layer
from ....ir.ops.chains import Chain, LinearSum
from ....ir.ops.pairwise import Add, Multiply
from ....ir.ops.pooling import AveragePool, MaxPool, Mean, Pool
from ....ir.ops.resample import Resample
from ....ir.ops.wide_channels import WideChannels
from ....ir.scaling import Scaling
from ....ir.tensors import STORED_OFFSET, Tensor
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..backend import NativeBackend, Style
from .channelwise import channelwise_layer, vector_channels
from .dots import DotMicrokernel
from .gathering import patch_layer
from .pairs import add_layer, multiply_layer, vector_pairs
from .patches import vector_convolve
from .products import products_layer
from .resampling import resample_layer, vector_resample
from .rescaling import Lines, dividing_lines, lines_of
from .shallow import MOST_INPUTS, ShallowMicrokernel
from .totals import totals_layer, vector_totals
from .writer import LANES

# How much scratch a layer may take in order to work on more pixels at once.
SCRATCH_BYTES = {Style.TRANSFORMED: 1536, Style.SPECIALISED: 512}
_GROWTH = 1.2  # of a layer's weights, in a style that keeps them small
_MOST_READ_INPUTS = 32  # Past this, doubled weights do not repay being read from a file.
_LARGE_BLOCK = 4096  # bytes


@generator
def idle(code: Builder, call: Expression) -> None:
    """The kernel of a layer whose only reader does its work."""


@dataclass(frozen=True)
class VectorBackend(NativeBackend):
    own_kernels: ClassVar[Mapping[str, Callable[..., None]]] = {
        **NativeBackend.own_kernels,
        **{
            each.__name__: each
            for each in (
                idle,
                vector_channels,
                vector_convolve,
                vector_pairs,
                vector_resample,
                vector_totals,
            )
        },
    }

    def convolution(self, spec: ConvolutionSpec) -> Layer:
        scratch = SCRATCH_BYTES[self.style]
        layers = [dots := patch_layer(DotMicrokernel, spec, scratch)]
        if dots and spec.weights.shape[1] <= (MOST_INPUTS if self.room else _MOST_READ_INPUTS):
            shallow = patch_layer(ShallowMicrokernel, spec, scratch)
            if shallow and (
                self.spends_weights or shallow.block_bytes <= _GROWTH * dots.block_bytes
            ):
                layers.append(shallow)
        if 1 < spec.groups == spec.source.channels and (lines := lines_of(spec.scaling)):
            layers.append(channelwise_layer(spec, lines, scratch))
        layer = min(filter(None, layers), key=lambda each: each.cycles, default=None)
        if layer and not self.spends_weights and spec.result[:2] == (1, 1):
            # Scalar code can read a deep dense layer's weights one channel at a time.
            layer = layer if layer.block_bytes <= _LARGE_BLOCK else None
        return self._quicker(layer, partial(super().convolution, spec), self._least_cycles(spec))

    def products(self, spec: ConvolutionSpec) -> Layer:
        return self._quicker(products_layer(spec), partial(super().products, spec), 0)

    def depthwise(self, spec: ConvolutionSpec) -> Layer:
        lines = lines_of(spec.scaling)
        layer = channelwise_layer(spec, lines, SCRATCH_BYTES[self.style]) if lines else None
        return self._quicker(layer, partial(super().depthwise, spec), self._least_cycles(spec))

    def _least_cycles(self, spec: ConvolutionSpec) -> float:
        products: int = spec.weights.shape[1]
        per_value = products * self._costs.least_cycles_per_mac + self.cycles_per_value
        return per_value * spec.result.size

    def _quicker(self, layer: Layer | None, scalar: Callable[[], Layer], least: float) -> Layer:
        """The scalar layer is only made if it might win: it takes at least `least` cycles."""
        if layer and layer.cycles <= least:
            return layer
        other = scalar()
        return layer if layer and layer.cycles < other.cycles else other

    def layers_of(self, graph: Graph) -> list[Layer]:
        pairs = zip(graph.nodes, super().layers_of(graph), strict=True)
        layers = [self._improved(node, graph.source_tensors(node), each) for node, each in pairs]
        readers = Counter(each for node in graph.nodes for each in node.sources)
        readers.update(port.node for port in graph.outputs)
        for index, node in enumerate(graph.nodes):
            if isinstance(node.op, WideChannels) and readers[narrow := node.sources[1]] == 1:
                whole = self._whole(node.op, graph.source_tensors(node)[0], node.tensor)
                if whole and whole.cycles < layers[narrow].cycles + layers[index].cycles:
                    layers[narrow], layers[index] = Layer(idle.__name__), whole
        return layers

    def _whole(self, op: WideChannels, source: Tensor, result: Tensor) -> Layer | None:
        """Weights of nine bits fit the lanes, which can then make the other channels as well."""
        whole, scratch = replace(op.whole, window=op.window), SCRATCH_BYTES[self.style]
        if whole.oversized(source, result):
            return None
        spec = whole.spec(source, result)
        if 1 < spec.groups == spec.source.channels and (lines := lines_of(spec.scaling)):
            return channelwise_layer(spec, lines, scratch)
        is_shallow = spec.weights.shape[1] <= MOST_INPUTS
        return patch_layer(ShallowMicrokernel, spec, scratch) if is_shallow else None

    def _improved(self, node: Node, sources: list[Tensor], scalar: Layer) -> Layer:
        """Ops other than convolutions have no microkernels, so their whole kernels are replaced."""
        op, result = node.op, node.tensor
        layer: Layer | None = None
        if isinstance(op, Pool) and op.accumulates:
            layer = totals_layer(scalar, result.shape.row_bytes)
        elif isinstance(op, Pool):
            layer = self._pool(op, sources[0], result, scalar)
        elif isinstance(op, Chain) and op.total:
            layer = add_layer(op.total, scalar)
        elif isinstance(op, Multiply) and not op.constant:
            layer = multiply_layer(op.operands(sources, result), scalar)
        elif isinstance(op, Add) and not op.constant and sources[0].shape != sources[1].shape:
            total = LinearSum.of(op, op.operands(sources, result))
            layer = add_layer(total, scalar) if total else None
        elif isinstance(op, Resample):
            layer = resample_layer(op, sources[0].shape, result.shape, scalar)
        return self._quicker(layer, lambda: scalar, 0)

    def _pool(self, op: Pool, source: Tensor, result: Tensor, scalar: Layer) -> Layer | None:
        """A pool that sums is a depthwise convolution whose weights are all 1."""
        taps, parameters = op.window.taps, dict(scalar.parameters)
        skips_padding = parameters[layout.WINDOW_PADDED] and op.fill is None
        zero, lines = 0, None
        if isinstance(op, MaxPool):
            parameters[layout.IN_FILL] *= not skips_padding
        elif isinstance(op, AveragePool) and taps > 1 and not skips_padding:
            lines, parameters[layout.OUT_ZERO] = dividing_lines(taps), STORED_OFFSET
        elif isinstance(op, Mean) and (lines := lines_of(op.scaling(source, result))):
            zero = source.zero_point
        else:
            return None
        if lines:
            slope, offset, drop = (np.resize(each, LANES) for each in lines[:3])
            lines = Lines(slope, offset, drop, lines.digits)
        weights = np.ones((LANES, taps), np.int64)
        bias = np.full(LANES, -(zero + STORED_OFFSET) * taps)
        spec = ConvolutionSpec(
            weights, Scaling.of(1), bias, 1, op.window, source.shape, result.shape, parameters
        )
        return channelwise_layer(spec, lines, SCRATCH_BYTES[self.style])
