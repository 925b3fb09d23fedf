"""Xtensa with the windowed ABI: what the ESP32, S2 and S3 all have.

Their code memory allows only whole-word reads, so the code holds no data, not even literals.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from ...ir.layer import aligned
from .base import CompareAndBranch
from .forms import DERIVED, Form, table
from .instructions import Instruction

_RRR = "d[3:0] a[3:0] b[3:0] 0000"
_COMPARED = {"==": "eq 0001", "!=": "ne 1001", "<": "lt 0010", ">=": "ge 1010"}
_WITH_ZERO = {"==": "eq 0001", "!=": "ne 0101", "<": "lt 1001", ">=": "ge 1101"}

_FORMS = f"""
mov     | mov.n {{d}}, {{a}}          | 0000 a[3:0] d[3:0] 1101
set     | movi {{d}}, {{i}}           | s[7:0] 1010 s[11:8] d[3:0] 0010
+       | add.n {{d}}, {{a}}, {{b}}     | d[3:0] a[3:0] b[3:0] 1010
-       | sub {{d}}, {{a}}, {{b}}       | 11000000 {_RRR}
&       | and {{d}}, {{a}}, {{b}}       | 00010000 {_RRR}
|       | or {{d}}, {{a}}, {{b}}        | 00100000 {_RRR}
^       | xor {{d}}, {{a}}, {{b}}       | 00110000 {_RRR}
*       | mull {{d}}, {{a}}, {{b}}      | 10000010 {_RRR}
high    | mulsh {{d}}, {{a}}, {{b}}     | 10110010 {_RRR}
divide  | quou {{d}}, {{a}}, {{b}}      | 11000010 {_RRR}
least   | min {{d}}, {{a}}, {{b}}       | 01000011 {_RRR}
most    | max {{d}}, {{a}}, {{b}}       | 01010011 {_RRR}
negate  | neg {{d}}, {{a}}            | 01100000 d[3:0] 0000 a[3:0] 0000
extend  | sext {{d}}, {{a}}, 7        | 00100011 d[3:0] a[3:0] 0000 0000
+i      | addi {{d}}, {{a}}, {{i}}      | s[7:0] 1100 a[3:0] d[3:0] 0010
+i      | addmi {{d}}, {{a}}, {{i}}     | s[15:8] 1101 a[3:0] d[3:0] 0010
<<i     | slli {{d}}, {{a}}, {{i}}      | 000 r[4] 0001 d[3:0] a[3:0] r[3:0] 0000
>>i     | srai {{d}}, {{a}}, {{i}}      | 001 i[4] 0001 d[3:0] i[3:0] a[3:0] 0000
+<<1    | addx2 {{d}}, {{a}}, {{b}}     | 10010000 {_RRR}
+<<2    | addx4 {{d}}, {{a}}, {{b}}     | 10100000 {_RRR}
+<<3    | addx8 {{d}}, {{a}}, {{b}}     | 10110000 {_RRR}
aim_left | ssl {{a}}                | 01000000 0001 a[3:0] 0000 0000
aim_right | ssr {{a}}               | 01000000 0000 a[3:0] 0000 0000
shift_left | sll {{d}}, {{a}}         | 10100001 d[3:0] a[3:0] 0000 0000
shift_right | sra {{d}}, {{a}}        | 10110001 d[3:0] 0000 a[3:0] 0000
load1   | l8ui {{d}}, {{a}}, {{i}}      | i[7:0] 0000 a[3:0] d[3:0] 0010
load2s  | l16si {{d}}, {{a}}, {{i}}     | i[8:1] 1001 a[3:0] d[3:0] 0010
load2   | l16ui {{d}}, {{a}}, {{i}}     | i[8:1] 0001 a[3:0] d[3:0] 0010
load4   | l32i.n {{d}}, {{a}}, {{i}}    | i[5:2] a[3:0] d[3:0] 1000
load4   | l32i {{d}}, {{a}}, {{i}}      | i[9:2] 0010 a[3:0] d[3:0] 0010
store1  | s8i {{b}}, {{a}}, {{i}}       | i[7:0] 0100 a[3:0] b[3:0] 0010
store2  | s16i {{b}}, {{a}}, {{i}}      | i[8:1] 0101 a[3:0] b[3:0] 0010
store4  | s32i.n {{b}}, {{a}}, {{i}}    | i[5:2] a[3:0] b[3:0] 1001
store4  | s32i {{b}}, {{a}}, {{i}}      | i[9:2] 0110 a[3:0] b[3:0] 0010
jump    | j {{t}}                   | t[17:0] 000110
call    | call8 {{t}}               | t[19:2] 100101
call_pointer | callx8 {{a}}         | 00000000 0000 a[3:0] 1110 0000
enter   | entry a1, {{i}}           | i[14:3] 0001 0011 0110
nop     | nop.n                   | 1111 0000 0011 1101
wide_nop | nop                    | 00000000 0010 0000 1111 0000
barrier | memw                    | 00000000 0010 0000 1100 0000
return  | retw.n                  | 1111 0000 0001 1101
"""
for _test, _kind in _COMPARED.items():
    _FORMS += (
        f"if{_test} | b{_kind[:-5]} {{a}}, {{b}}, {{t}} | t[7:0] {_kind[-4:]} a[3:0] b[3:0] 0111\n"
    )
for _test, _kind in _WITH_ZERO.items():
    _FORMS += f"if{_test}0 | b{_kind[:-5]}z {{a}}, {{t}} | t[11:0] a[3:0] {_kind[-4:]} 0110\n"
for _bits in range(1, 17):
    _FORMS += (
        f"field{_bits} | extui {{d}}, {{a}}, {{i}}, {_bits}"
        f" | {_bits - 1:04b} 010 i[4] d[3:0] i[3:0] a[3:0] 0000\n"
    )
_WINDOW_SAVE_BYTES = 32


@dataclass(frozen=True)
class Xtensa(CompareAndBranch):
    registers: tuple[int, ...] = tuple(range(2, 16))
    guards_psram: bool = False
    forms = table(_FORMS)
    register_names = tuple(f"a{n}" for n in range(16))
    parameters = (2, 3, 4, 5)
    arguments = (10, 11, 12, 13)
    stack_pointer = 1
    branch_origin = 4
    loads_stall = True

    def encode(self, instruction: Instruction, address: int, distance: int) -> bytes:
        # A call counts from the word that holds it.
        slack = address % 4 if instruction.name == "call" else 0
        return super().encode(instruction, address, distance + slack)

    def operate(self, name: str, operands: dict[str, int]) -> bytes:
        if name in ("<<", ">>"):
            side = "left" if name == "<<" else "right"
            aim = self.emit(f"aim_{side}", a=operands["b"])
            return aim + self.emit(f"shift_{side}", d=operands["d"], a=operands["a"])
        return super().operate(name, operands)

    def constant(self, register: int, value: int) -> bytes:
        if code := self.attempt("set", d=register, i=value):
            return code
        same = {"d": register, "a": register}
        if low := (value & 255 ^ 128) - 128:
            return self.constant(register, value - low) + self.emit("+i", **same, i=low)
        zeros = (value & -value).bit_length() - 1
        return self.constant(register, value >> zeros) + self.emit("<<i", **same, i=zeros)

    def frame(self, spill_bytes: int, outermost: bool) -> tuple[bytes, bytes]:
        size = aligned(spill_bytes + _WINDOW_SAVE_BYTES, 16)
        return self.emit("enter", i=size), self.emit("return")


class Decoded(NamedTuple):
    name: str
    size: int
    fields: dict[str, int]  # `t` is the target's address, and `i` any constant
    text: str


def decode(
    data: bytes, address: int, isa: Xtensa, others: Mapping[str, Sequence[Form]] | None = None
) -> Decoded | None:
    """The instruction that `data` starts with, if `isa` or `others` has it."""
    for name, forms in chain(isa.forms.items(), (others or {}).items()):
        for form in forms:
            size = form.bits // 8
            fields = form.decode(int.from_bytes(data[:size], "little"))
            if fields is None:
                continue
            for derived in fields.keys() & "sru":
                operand, undo = DERIVED[derived]
                fields[operand] = undo(fields.pop(derived))
            if "Y" in fields:
                fields["y"] = fields.pop("Y") + 2
            if "t" in fields:
                fields["t"] += (address & -4 if name == "call" else address) + Xtensa.branch_origin
            shown = {key: f"a{n}" if key in "dab" else n for key, n in fields.items()}
            return Decoded(name, size, fields, form.text.format(**shown))
    return None
