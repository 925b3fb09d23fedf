"""A node lowered for one target: all that the planner and the packer need to know of its op."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Target:
    """What the kernels will run as."""

    cycles_per_mac: float = 13.0
    cycles_per_value: float = 110.0


@dataclass(frozen=True)
class Layer:
    """`parameters` maps a field of `rowcast.layout` to its 16-bit value.

    When `block_channels` is set, `weights` is a run of equal blocks that each serve that many
    output channels, so the layer can run in passes with only some blocks in RAM.
    """

    kernel: str
    parameters: Mapping[int, int] = field(default_factory=dict)
    weights: bytes = b""
    block_channels: int = 0
    scratch_bytes: int = 0
    scratch_per_channel: int = 0
    cycles: int = 0  # estimated, for the whole layer
    cycles_per_pass: int = 0  # estimated work that every further pass repeats


def aligned(size: int, multiple: int = 4) -> int:
    return -(-size // multiple) * multiple
