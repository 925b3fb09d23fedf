"""Every processor core that a board profile may name."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .isa.base import Isa
from .isa.riscv import RiscV
from .isa.thumb import Thumb
from .isa.thumb2 import Thumb2, Thumb2Dsp
from .isa.xtensa import Xtensa
from .isa.xtensa_mac16 import XtensaMac16
from .isa.xtensa_vectors import XtensaVectors


@dataclass(frozen=True, kw_only=True)
class NativeCore:
    """An instruction set, and the rough costs in cycles by which code and plans are chosen."""

    isa: Isa
    product_cycles: int  # to multiply and add
    weight_cycles: int  # to load a signed byte
    value_cycles: float  # to requantise and store one result
    sliding_cycles: float  # for one product of a depthwise layer
    portable_cycles: float  # for one product of the portable microkernel, as machine code
    dense_channels: tuple[int, ...]  # how many channels a one-pixel microkernel may make at once
    least_cycles_per_mac: float  # the multiplier and adder alone, with no loads or overflow


@dataclass(frozen=True)
class Core:
    architecture: str  # mpy-cross's name for the least that every firmware on this core accepts
    timings: str | None = None  # the key of its cycle model in `TIMINGS`, if it has one
    native: NativeCore | None = None  # without this, it runs only the viper kernels
    chips: tuple[str, ...] = ()  # the only ones that run its code, as `chip_of` names them
    without_vectors: str = ""  # the core whose scalar code it can fall back on


def _guarded(core: NativeCore) -> NativeCore:
    """The core with barriers against the early ESP32's PSRAM fault."""
    assert isinstance(core.isa, Xtensa)
    return replace(core, isa=replace(core.isa, guards_psram=True))


_WITH_DSP = Core("armv7em", timings="cortex-m4", native=NativeCore(
    isa=Thumb2Dsp(), product_cycles=1, weight_cycles=1, value_cycles=7, sliding_cycles=2.2,
    portable_cycles=4.5, dense_channels=(), least_cycles_per_mac=0.5,
))  # fmt: skip
_XTENSA = NativeCore(
    isa=Xtensa(), product_cycles=2, weight_cycles=2, value_cycles=11, sliding_cycles=3.2,
    portable_cycles=5.5, dense_channels=(1, 2, 4, 8), least_cycles_per_mac=1.0,
)  # fmt: skip
_WITH_MAC16 = replace(_XTENSA, isa=XtensaMac16(), sliding_cycles=2.2)
_WITH_VECTORS = replace(_WITH_MAC16, isa=XtensaVectors())
CORES = {
    "cortex-m0plus": Core("armv6m", timings="cortex-m0plus", native=NativeCore(
        isa=Thumb(), product_cycles=2, weight_cycles=3, value_cycles=26, sliding_cycles=5.5,
        portable_cycles=8, dense_channels=(1, 2, 4), least_cycles_per_mac=1.0,
    )),
    "cortex-m3": Core("armv7m", timings="cortex-m4", native=NativeCore(
        isa=Thumb2(), product_cycles=1, weight_cycles=2, value_cycles=14, sliding_cycles=2.5,
        portable_cycles=4.5, dense_channels=(1, 2, 4), least_cycles_per_mac=0.5,
    )),
    "cortex-m4": _WITH_DSP,
    "cortex-m7": _WITH_DSP,
    "cortex-m33": _WITH_DSP,
    "rv32imc": Core("rv32imc", timings="rv32imc", native=NativeCore(
        isa=RiscV(), product_cycles=2, weight_cycles=1, value_cycles=10, sliding_cycles=2.6,
        portable_cycles=5, dense_channels=(1, 2, 4, 8), least_cycles_per_mac=1.0,
    )),
    "xtensa": Core("xtensawin", native=_guarded(_XTENSA)),  # for all three chips below
    "xtensa-esp32": Core("xtensawin", native=_guarded(_WITH_MAC16), chips=("esp32", "esp32s3")),
    "xtensa-esp32s2": Core("xtensawin", native=_XTENSA, chips=("esp32s2", "esp32s3")),
    "xtensa-esp32s3": Core("xtensawin", native=_WITH_VECTORS, chips=("esp32s3",),
                           without_vectors="xtensa-esp32"),
    **{name: Core(name) for name in ("x64", "x86", "armv6")},
    "lx106": Core("xtensa"),
}  # fmt: skip


def native_core(name: str) -> NativeCore:
    native = CORES[name].native
    assert native, f"Rowcast makes no machine code for {name}"
    return native
