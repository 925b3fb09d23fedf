"""The cores that have a back end, and the rough costs by which tiles and plans are chosen."""

from __future__ import annotations

from dataclasses import dataclass

from .isa.base import Isa
from .isa.riscv import RiscV
from .isa.thumb import Thumb
from .isa.thumb2 import Thumb2, Thumb2Dsp
from .isa.xtensa import Xtensa


@dataclass(frozen=True)
class NativeCore:
    isa: Isa
    product_cycles: int  # a multiplication and its addition
    weight_cycles: int  # loading a signed byte
    value_cycles: float  # requantising and storing one result
    sliding_cycles: float  # one product of a depthwise layer
    plain_cycles: float  # one product of viper's tile, compiled natively
    dense_channels: tuple[int, ...]  # block sizes for a tile of one pixel
    least_cycles_per_mac: float  # the multiplier and adder alone, with no loads or overflow


_DSP = NativeCore(Thumb2Dsp(), 1, 1, 7, 2.2, 4.5, (), 0.5)
NATIVE_CORES = {
    "cortex-m0plus": NativeCore(Thumb(), 2, 3, 26, 5.5, 8, (1, 2, 4), 1.0),
    "cortex-m3": NativeCore(Thumb2(), 1, 2, 14, 2.5, 4.5, (1, 2, 4), 0.5),
    "cortex-m4": _DSP,
    "cortex-m7": _DSP,
    "cortex-m33": _DSP,
    "rv32imc": NativeCore(RiscV(), 2, 1, 10, 2.6, 5, (1, 2, 4, 8), 1.0),
    "xtensa": NativeCore(Xtensa(), 2, 2, 11, 3.2, 5.5, (1, 2, 4, 8), 1.0),
}
