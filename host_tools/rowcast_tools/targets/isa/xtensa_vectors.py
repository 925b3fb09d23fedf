"""The ESP32-S3's vector unit: eight registers of 16 bytes, and two accumulators.

The dot accumulator is one sum of 40 bits, which takes the products of 16 pairs of bytes at once.
The lanes are eight such sums, each of which takes the product of one pair of halfwords.

A load or store rounds its address down to its size, and then moves its pointer on by a constant
or, if its name ends in `_by`, by a register. Field `w` is the vector written; `x` and `y` are read.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from .forms import table
from .instructions import GENERAL, Instruction, RegisterClass
from .xtensa_mac16 import XtensaMac16

VECTOR = RegisterClass("vector", 16)
_VECTORS = tuple(range(32, 40))
# It stands for the accumulators and shift amounts. Every vector instruction reads and writes it,
# so none is moved past another.
STATE = 40

VECTOR_FORMS = table("""
move_vector   | mv.qr q{w}, q{x} | 10 w[2:1] 1111 w[0] 000 x[2:1] 0000 x[0] 00100
load_spilled  | ld.qr q{w}, {a}, {i} | 11 w[2:1] 1101 w[0] 010 s[7:4] a[3:0] 0100
store_spilled | st.qr q{x}, {a}, {i} | 11 x[2:1] 1101 x[0] 110 s[7:4] a[3:0] 0100
load16        | ee.vld.128.ip q{w}, {a}, {i} | 1 s[11] w[2:1] 0011 w[0] s[10:4] a[3:0] 0100
load16_by     | ee.vld.128.xp q{w}, {a}, {b} | 10 w[2:1] 1101 w[0] 010 b[3:0] a[3:0] 0100
load16_aiming | ee.ld.128.usar.ip q{w}, {a}, {i} | 1 s[11] w[2:1] 0001 w[0] s[10:4] a[3:0] 0100
load16_aiming_by | ee.ld.128.usar.xp q{w}, {a}, {b} | 10 w[2:1] 1101 w[0] 000 b[3:0] a[3:0] 0100
load8_by      | ee.vld.l.64.xp q{w}, {a}, {b} | 10 w[2:1] 1101 w[0] 011 b[3:0] a[3:0] 0100
load_copies   | ee.vldbc.16.ip q{w}, {a}, {i} | 10 w[2:1] 0101 w[0] i[7:1] a[3:0] 0100
store16       | ee.vst.128.ip q{x}, {a}, {i} | 1 s[11] x[2:1] 1010 x[0] s[10:4] a[3:0] 0100
store8_by     | ee.vst.l.64.xp q{x}, {a}, {b} | 11 x[2:1] 1101 x[0] 100 b[3:0] a[3:0] 0100
join          | ee.src.q q{w}, q{x}, q{y} | 11 y[2:1] 1100 y[0] x[2:0] 00110 w[2:0] 0100
join_on       | ee.src.q.qup q{w}, q{x}, q{y} | 11 y[2:1] 1100 y[0] x[2:0] 01110 w[2:0] 0100
take_word     | ee.movi.32.a q{x}, {d}, {i} | 11 x[2:1] 1101 x[0] 111 i[1:0] 01 d[3:0] 0100
clear         | ee.zero.q q{w} | 11 w[2:1] 1101 w[0] 111111110100100
zip8          | ee.vzip.8 q{x}, q{y} | 11 y[2:1] 1100 y[0] x[2:0] 001111010100
zip16         | ee.vzip.16 q{x}, q{y} | 11 y[2:1] 1100 y[0] x[2:0] 001110110100
unzip8        | ee.vunzip.8 q{x}, q{y} | 11 y[2:1] 1100 y[0] x[2:0] 001110100100
unzip16       | ee.vunzip.16 q{x}, q{y} | 11 y[2:1] 1100 y[0] x[2:0] 001110000100
and128        | ee.andq q{w}, q{x}, q{y} | 11 w[2:1] 1101 w[0] 011 y[2:1] 00 x[2:1] y[0] x[0] 0100
xor128        | ee.xorq q{w}, q{x}, q{y} | 11 w[2:1] 1101 w[0] 011 y[2:1] 01 x[2:1] y[0] x[0] 0100
add16         | ee.vadds.s16 q{w}, q{x}, q{y} | 10 w[2:1] 1110 w[0] y[2] 0 y[1:0] x[2:0] 01100100
add32         | ee.vadds.s32 q{w}, q{x}, q{y} | 10 w[2:1] 1110 w[0] y[2] 0 y[1:0] x[2:0] 01110100
most16        | ee.vmax.s16 q{w}, q{x}, q{y} | 10 w[2:1] 1110 w[0] y[2] 1 y[1:0] x[2:0] 00100100
most32        | ee.vmax.s32 q{w}, q{x}, q{y} | 10 w[2:1] 1110 w[0] y[2] 1 y[1:0] x[2:0] 00110100
least16       | ee.vmin.s16 q{w}, q{x}, q{y} | 10 w[2:1] 1110 w[0] y[2] 1 y[1:0] x[2:0] 01010100
below16       | ee.vcmp.lt.s16 q{w}, q{x}, q{y} | 10 w[2:1] 1110 w[0] y[2] 0 y[1:0] x[2:0] 11110100
shift32       | ee.vsr.32 q{w}, q{x} | 11 x[2:1] 1101 x[0] 01111111 w[2:0] 0100
clear_dot     | ee.zero.accx | 001001010000100000000100
load_dot      | ee.vmulas.s8.accx.ld.ip q{w}, {a}, {i}, q{x}, q{y} \
    | 1111 s[9:8] w[2:1] y[0] 000 w[0] 010 x[1:0] y[2:1] s[7:4] a[3:0] 111 x[2]
take_dot      | ee.srs.accx {d}, {a}, 0 | 011111100001 d[3:0] a[3:0] 0100
clear_lanes   | ee.zero.qacc | 001001010000100001000100
lanes+        | ee.vmulas.s16.qacc q{x}, q{y} | 000110100 y[2] 1 y[1:0] x[2:0] 10000100
load_lanes+   | ee.vmulas.s16.qacc.ld.ip q{w}, {a}, {i}, q{x}, q{y} \
    | 1111 s[9:8] w[2:1] y[0] 000 w[0] 001 x[1:0] y[2:1] s[7:4] a[3:0] 111 x[2]
lanes_by+     | ee.vsmulas.s16.qacc q{x}, q{y}, {i} \
    | 10 i[2:1] 1110 i[0] y[2] 1 y[1:0] x[2:0] 11000100
load_lanes_by+ | ee.vsmulas.s16.qacc.ld.incp q{w}, {a}, q{x}, q{y}, {i} \
    | 111000 w[2:1] y[0] 111 w[0] i[2:0] x[1:0] y[2:1] 1100 a[3:0] 111 x[2]
take_lanes    | ee.srcmb.s16.qacc q{w}, {a}, 0 | 11 w[2:1] 1101 w[0] 1110010 a[3:0] 0100
load_lanes0   | ee.ld.qacc_l.l.128.ip {a}, {i} | 0 s[11] 0000000 s[10:4] a[3:0] 0100
load_lanes1   | ee.ld.qacc_h.l.128.ip {a}, {i} | 0 s[11] 0001100 s[10:4] a[3:0] 0100
load_lanes2   | ee.ld.qacc_l.h.32.ip {a}, {i} | 0 s[9] 0101100 s[8:2] a[3:0] 0100
load_lanes3   | ee.ld.qacc_h.h.32.ip {a}, {i} | 0 s[9] 0111100 s[8:2] a[3:0] 0100
store_lanes0  | ee.st.qacc_l.l.128.ip {a}, {i} | 0 s[11] 0011000 s[10:4] a[3:0] 0100
store_lanes1  | ee.st.qacc_h.l.128.ip {a}, {i} | 0 s[11] 0011010 s[10:4] a[3:0] 0100
store_lanes2  | ee.st.qacc_l.h.32.ip {a}, {i} | 0 s[9] 0111010 s[8:2] a[3:0] 0100
store_lanes3  | ee.st.qacc_h.h.32.ip {a}, {i} | 0 s[9] 0100100 s[8:2] a[3:0] 0100
""")
_COPIES = {"mov": "move_vector", "reload": "load_spilled", "spill": "store_spilled"}


@dataclass(frozen=True)
class XtensaVectors(XtensaMac16):
    forms = {**XtensaMac16.forms, **VECTOR_FORMS}  # noqa: RUF012

    @cached_property
    def register_classes(self) -> Mapping[RegisterClass, tuple[int, ...]]:
        return {GENERAL: self.registers, VECTOR: _VECTORS}

    def takes(self, name: str, constant: int) -> bool:
        if name not in VECTOR_FORMS:
            return super().takes(name, constant)
        return self.attempt(name, **dict.fromkeys("dabwxy", 0), i=constant) is not None

    def encode(self, instruction: Instruction, address: int, distance: int) -> bytes:
        name, reads, writes = instruction.name, instruction.reads, instruction.writes
        copies_vector = name in _COPIES and (*reads, *writes)[0] in _VECTORS
        if STATE not in reads and not copies_vector:
            return super().encode(instruction, address, distance)
        operands = {"a": self.stack_pointer} if name in ("reload", "spill") else {}
        for registers, general, vector in ((reads, "ab", "xy"), (writes, "d", "w")):
            operands |= zip(general, (n for n in registers if n < _VECTORS[0]), strict=False)
            numbers = (_VECTORS.index(n) for n in registers if n in _VECTORS)
            operands |= zip(vector, numbers, strict=False)
        return self.emit(_COPIES.get(name, name), **operands, i=instruction.constant or 0)
