"""Finds the channels that must share a scale and an offset, and those that can have neither.

The board gives a tensor one scale and one zero point. But a layer with weights can write each
channel stretched and shifted, if every layer that reads it can undo that with its own weights.
On the way between them, the channel may be moved, pooled, added or multiplied.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..floats.arithmetic import Affine, Binary, WithConstant
from ..floats.moves import Concatenate, Interpolate, Pad, Rearrange, Reshape, Take, Transpose
from ..floats.recurrent import Recurrent
from ..floats.reductions import Pool, Reduce
from ..floats.state import Latest, Recalled
from ..floats.steps import UNBOUNDED, Network, Step
from ..floats.weighted import Conv, Dense, Weighted

Numbers = NDArray[np.intp]
PLAIN = 0  # the tie of the channels that are stored as they are
_PROBES = np.concatenate([-np.geomspace(1e6, 1e-3, 64), np.geomspace(1e-3, 1e6, 64)], dtype="f4")


def is_table(step: Step) -> bool:
    """Whether it is a function of one value, which must see each channel's true size."""
    if not step.operation.is_per_value or len(step.sources) != 1:
        return False
    smaller = np.divide(_PROBES, 64, dtype=np.float32)
    return not np.array_equal(step.evaluate(smaller), step.evaluate(_PROBES) / 64)


def only_table(readers: Sequence[Step | None]) -> Step | None:
    """The function that alone reads a step, if any."""
    (reader, *others) = readers
    is_one = reader and not others and reader.operation.is_per_value and len(reader.sources) == 1
    return reader if is_one else None


class Ties:
    """`of[step]` numbers each channel's tie. `unshifted` says which ties must keep their zero.

    `free` steps can write any coding, and `plain` steps must stay as they are. `groups` has the
    functions that get several tables, with the first channel of each channel's group.
    """

    def __init__(
        self,
        network: Network,
        free: Collection[Step],
        plain: Collection[Step],
        groups: Mapping[Step, Numbers],
    ) -> None:
        self.of: dict[Step, Numbers] = {}
        self._parents = [PLAIN]
        self._zeros: list[Numbers] = [np.array([PLAIN])]
        for step in network.steps:
            channels = math.prod(step.dimensions[-1:])
            self.of[step] = len(self._parents) + np.arange(channels)
            self._parents += self.of[step].tolist()
            if step in groups:
                for each in (step, *step.sources):
                    self._tie(self.of[each], self.of[each][groups[step]])
            elif step not in free and not self._follow(step):
                self._make_plain(step, *step.sources)
            if step in plain or step.quantization or not _has_scalable_bounds(step):
                self._make_plain(step)
            if step.bounds != UNBOUNDED:
                self._keep_zero(step)
        roots = np.array([self._root(each) for each in range(len(self._parents))])
        self.of = {step: roots[own] for step, own in self.of.items()}
        self.unshifted = np.zeros(len(roots), bool)
        self.unshifted[roots[np.concatenate(self._zeros)]] = True

    def _follow(self, step: Step) -> bool:
        """Ties the step to its sources. Returns False if it can only work on plain values."""
        operation, sources = step.operation, step.sources
        match operation:
            case Weighted():
                # Weights that came as int8 would have to be rounded again.
                if operation.scales is not None:
                    self._make_plain(*sources)
                if not isinstance(operation, Dense) and not _is_unpadded(operation):
                    self._keep_zero(*sources)
            case Recurrent():
                self._make_plain(step, *sources[operation.inputs.scales is None :])
            case Affine() if not operation.is_per_value:
                pass
            case Reshape() | Transpose() | Rearrange() | Take() | Concatenate():
                self._follow_moves(step)
            case Latest() if operation.only_selects and operation.axis < len(step.dimensions) - 1:
                self._scale_alike(step, *sources)
            case Recalled():
                self._make_plain(step)
            case Pool() | Interpolate() | Reduce():
                self._tie(self.of[step], self.of[sources[0]])
            case Pad(value=0) if operation.amounts[-1] == (0, 0):
                self._scale_alike(step, *sources)
            case Binary("add" | "sub" | "maximum" | "minimum"):
                self._scale_alike(step, *sources)
            case Binary("mul"):
                gate, main = sorted(sources, key=lambda each: math.prod(each.dimensions))
                self._make_plain(gate)
                self._scale_alike(step, main)
            case WithConstant("mul" | "prelu"):
                self._scale_alike(step, *sources)
            case _ if operation.is_per_value and len(sources) == 1 and not is_table(step):
                self._scale_alike(step, *sources)
            case _:
                return False
        return True

    def _follow_moves(self, step: Step) -> None:
        """Moves the channels' numbers as if they were values, and sees where they end up."""
        numbers: Any = (np.broadcast_to(self.of[s], s.dimensions or 1) for s in step.sources)
        moved = step.operation.evaluate(*numbers).reshape(-1, len(self.of[step]))
        pairs = np.unique(moved * len(self._parents) + self.of[step])
        self._tie(*np.divmod(pairs, len(self._parents)))

    def _scale_alike(self, step: Step, *sources: Step) -> None:
        for source in sources:
            self._tie(self.of[step], self.of[source])
        self._keep_zero(step)

    def _keep_zero(self, *steps: Step) -> None:
        self._zeros += [self.of[step] for step in steps]

    def _make_plain(self, *steps: Step) -> None:
        for step in steps:
            self._tie(self.of[step], np.array(PLAIN))

    def _tie(self, first: Numbers, second: Numbers) -> None:
        for pair in np.broadcast(first, second):
            lower, higher = sorted(self._root(int(each)) for each in pair)
            self._parents[higher] = lower

    def _root(self, number: int) -> int:
        parents = self._parents
        while parents[number] != number:
            parents[number] = number = parents[parents[number]]
        return number


def _has_scalable_bounds(step: Step) -> bool:
    """A channel is only ever stretched. So under ReLU6 it saturates before it would pass 6."""
    return step.bounds == UNBOUNDED or step.bounds[0] == 0


def _is_unpadded(layer: Weighted) -> bool:
    """Padding holds the tensor's one zero point, so it would be wrong for a shifted channel."""
    # A slide of one tap is never padded, even by a rule and at another input size.
    return isinstance(layer, Conv) and all(
        each.is_unpadded or (each.taps, each.before, each.after) == (1, 0, 0)
        for each in (layer.rows, layer.columns)
    )
