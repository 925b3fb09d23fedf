"""The contract for an op that remembers something from one run to the next."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .op import Op
from .tensors import Arrays, Int8Array, Tensor, Tensors

StateBytes = NDArray[np.uint8]
StateKey = int | str  # the index of the node that owns it, or the name under which nodes share it
States = dict[StateKey, StateBytes]


@dataclass(frozen=True)
class State:
    """Bytes that last between runs. They lie outside the arena, where only this network reaches."""

    initial: bytes  # exactly as the kernel sees them after `load` or `reset`
    shared_name: str = ""  # nodes that give the same name have the same bytes
    # A run changes it all at once, and any run's values will do. So no run can spoil it, and
    # the model does not count as having state.
    is_hint: bool = False
    # A run takes several steps of a recurrent layer, which are nearly always a whole sequence.
    # TFLite Micro keeps the state all the same, though the model was trained to start afresh.
    is_left_over: bool = False

    def fresh(self) -> StateBytes:
        return np.frombuffer(self.initial, np.uint8).copy()


class StatefulOp(Op):
    """Each run makes all its units, once and in order. Its kernel calls `state_address`."""

    finishes_frame = True

    @abstractmethod
    def state(self, sources: Tensors, result: Tensor) -> State: ...

    @abstractmethod
    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        """One run's result in numpy. It changes `state` in place, exactly as the kernel must."""

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        """The result of the first run."""
        return self.advance(values, sources, result, self.state(sources, result).fresh())
