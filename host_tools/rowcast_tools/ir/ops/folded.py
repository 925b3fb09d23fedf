"""One node in place of a layer and the chain that alone reads it."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph import Node
from ..layer import Layer, Target
from ..op import Op
from ..spans import Window
from ..tensors import Arrays, Int8Array, Tensor, Tensors


@dataclass(frozen=True, eq=False)
class Folded(Op):
    """It is made from two nodes that are already lowered, so it brings its own layer.

    Its sources are those of `first`, and then the chain's other one, if it has another.
    """

    first: Node
    chain: Op
    operand: int  # which of the chain's sources `first` was
    layer: Layer

    @property
    def label(self) -> str:
        return f"{self.first.op.label}, {self.chain.label}"

    def macs(self, result: Tensor) -> int:
        return self.first.op.macs(result)

    def windows(self, sources: Tensors, result: Tensor) -> tuple[Window, ...] | None:
        count = len(self.first.sources)
        own = self.first.op.windows(sources[:count], self.first.tensor)
        return own and (*own, *[Window()] * len(sources[count:]))

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        count, inner = len(self.first.sources), self.first.tensor
        operands, tensors = list(values[count:]), list(sources[count:])
        made = self.first.op.evaluate(values[:count], sources[:count], inner)
        operands.insert(self.operand, made)
        tensors.insert(self.operand, inner)
        return self.chain.evaluate(operands, tensors, result)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return self.layer
