"""A node lowered for one target: all that the planner and the packer need to know of its op."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

from .scaling import Scaling
from .spans import Window
from .tensors import Int64Array, Shape


@dataclass(frozen=True)
class ConvolutionSpec:
    """A convolution over stored bytes, for a microkernel to pack. Weights are channels x depth."""

    weights: Int64Array
    scaling: Scaling
    bias: Int64Array
    groups: int
    window: Window
    source: Shape
    result: Shape
    parameters: Mapping[int, int]
    zero_share: float = 0  # of its inputs in a typical frame


class Target(Protocol):
    """What the kernels will run as. Only the microkernels differ."""

    @property
    def cycles_per_mac(self) -> float: ...

    @property
    def cycles_per_value(self) -> float: ...

    @property
    def spends_code(self) -> bool:
        """Whether a routine may be longer to be quicker."""

    @property
    def spends_weights(self) -> bool:
        """Whether weights may grow, and take more RAM, for speed."""

    def convolution(self, spec: ConvolutionSpec) -> Layer: ...

    def depthwise(self, spec: ConvolutionSpec) -> Layer: ...

    def products(self, spec: ConvolutionSpec) -> Layer:
        """Like a 1x1 `convolution`, for `kernels/recurrent.py` to drive its microkernel."""


@dataclass(frozen=True)
class Layer:
    """`parameters` maps a field of `rowcast.layout` to its 16-bit value.

    When `block_channels` is set, every `block_bytes` of `weights` serve that many output
    channels, so the layer can run in passes with only some blocks in RAM. The last
    `tail_bytes` belong to no block, and the last pass needs them.

    `keeps_scratch` gives the layer a scratch of its own, at CALL_SCRATCH as usual. With "frame"
    it lasts from the layer's first unit to its last. With "always" it lasts between frames too,
    until another network uses the arena, so it suits only what a hook can make again. What must
    survive even that is the state of a `StatefulOp`.

    `hook` names an optional board module, whose heap is then counted. It follows the contract in
    `rowcast.hooks`, and its arguments are the node and the offset and size of an "always" scratch.
    If `hook_units` is set, its `unit()` is called before each of the layer's units, once that
    unit's source rows are made.
    """

    kernel: str
    parameters: Mapping[int, int] = field(default_factory=dict)
    weights: bytes = b""
    code: bytes = b""  # its routine, in whole words, which runs at any address; empty for viper
    block_channels: int = 0
    block_bytes: int = 0
    tail_bytes: int = 0
    scratch_bytes: int = 0
    scratch_per_channel: int = 0
    in_place: bool = False  # the result row may lie exactly on a source row that is as long
    # The result row may overlap the first source row, if it starts this many bytes or more below.
    overlap_gap: int | None = None
    keeps_scratch: Literal["", "frame", "always"] = ""
    only_reads_scratch: bool = False  # its hook fills that, so two cores can share it
    hook: str = ""
    hook_units: bool = False
    alignment: int = 4  # its rings, scratch and weights start at multiples of this power of two
    cycles: int = 0  # estimated, for the whole layer
    cycles_per_pass: int = 0  # estimated work that every further pass repeats
    is_held: bool = False  # its weights stay in RAM, while other layers' are read from the file
    skips_zeros: bool = False  # it is quicker the more of its inputs are zero

    @property
    def carries_scratch(self) -> bool:
        """Whether a unit leaves something there for the next."""
        return bool(self.keeps_scratch) and not self.only_reads_scratch

    def scratch(self, channels: int) -> int:
        return aligned(self.scratch_bytes + self.scratch_per_channel * channels)

    def pass_weights(self, channels: int) -> list[bytes]:
        """The weights of each pass over that many channels."""
        if not self.block_channels:
            return [self.weights]
        size = -(-channels // self.block_channels) * self.block_bytes
        starts = range(0, len(self.weights) - self.tail_bytes, size)
        return [self.weights[start:stop] for start, stop in pairwise([*starts, None])]


class Fold(NamedTuple):
    """A layer, and the chain that is to change each of its rows in place."""

    first: Layer
    chain: Layer
    shape: Shape
    operand: int  # which of the chain's sources that row is
    other_slot: int  # where a unit's source rows have the chain's other one, or 0 if it has none
    may_split: bool  # whether several calls, one after another, may make a row


def aligned(size: int, multiple: int = 4) -> int:
    return -(-size // multiple) * multiple


def padded(data: bytes, multiple: int = 4) -> bytes:
    return data.ljust(aligned(len(data), multiple), b"\0")
