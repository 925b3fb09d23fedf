"""ARMv6-M: the Cortex-M0+ of the RP2040."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from ...ir.layer import aligned
from .base import Isa, TooFar
from .forms import table
from .instructions import GENERAL, RegisterClass

_CONDITIONS = {
    "==": ("eq", 0), "!=": ("ne", 1), ">=u": ("hs", 2), "<u": ("lo", 3),
    ">u": ("hi", 8), "<=u": ("ls", 9),
    ">=": ("ge", 10), "<": ("lt", 11), ">": ("gt", 12), "<=": ("le", 13),
}  # fmt: skip


def branch_forms(suffix: str, pattern: str) -> str:
    return "".join(
        f"if{test} | b{name}{suffix} #{{t}} | {pattern.format(f'{code:04b}')}\n"
        for test, (name, code) in _CONDITIONS.items()
    )


NARROW = """
mov     | mov {d}, {a}          | 01000110 d[3] a[3:0] d[2:0]
set     | movs {d}, #{i}        | 00100 d[2:0] i[7:0]
+       | adds {d}, {a}, {b}    | 0001100 b[2:0] a[2:0] d[2:0]
+       | add {d}, {b}          | 01000100 d[3] b[3:0] d[2:0]
+i      | adds {d}, {a}, #{i}   | 0001110 i[2:0] a[2:0] d[2:0]
+i      | subs {d}, {a}, #{n}   | 0001111 n[2:0] a[2:0] d[2:0]
+i      | adds {d}, #{i}        | 00110 d[2:0] i[7:0]
+i      | subs {d}, #{n}        | 00111 d[2:0] n[7:0]
-       | subs {d}, {a}, {b}    | 0001101 b[2:0] a[2:0] d[2:0]
negate  | rsbs {d}, {a}, #0     | 0100001001 a[2:0] d[2:0]
invert  | mvns {d}, {a}         | 0100001111 a[2:0] d[2:0]
*       | muls {d}, {b}, {d}    | 0100001101 b[2:0] d[2:0]
&       | ands {d}, {b}         | 0100000000 b[2:0] d[2:0]
^       | eors {d}, {b}         | 0100000001 b[2:0] d[2:0]
|       | orrs {d}, {b}         | 0100001100 b[2:0] d[2:0]
<<      | lsls {d}, {b}         | 0100000010 b[2:0] d[2:0]
>>      | asrs {d}, {b}         | 0100000100 b[2:0] d[2:0]
<<i     | lsls {d}, {a}, #{i}   | 00000 i[4:0] a[2:0] d[2:0]
>>i     | asrs {d}, {a}, #{i}   | 00010 i[4:0] a[2:0] d[2:0]
>>>i    | lsrs {d}, {a}, #{i}   | 00001 i[4:0] a[2:0] d[2:0]
extend  | sxtb {d}, {a}         | 1011001001 a[2:0] d[2:0]
extend_half | sxth {d}, {a}     | 1011001000 a[2:0] d[2:0]
load1   | ldrb {d}, [{a}, #{i}] | 01111 i[4:0] a[2:0] d[2:0]
load2   | ldrh {d}, [{a}, #{i}] | 10001 i[5:1] a[2:0] d[2:0]
load4   | ldr {d}, [{a}, #{i}]  | 01101 i[6:2] a[2:0] d[2:0]
store1  | strb {b}, [{a}, #{i}] | 01110 i[4:0] a[2:0] b[2:0]
store2  | strh {b}, [{a}, #{i}] | 10000 i[5:1] a[2:0] b[2:0]
store4  | str {b}, [{a}, #{i}]  | 01100 i[6:2] a[2:0] b[2:0]
load1x  | ldrb {d}, [{a}, {b}]  | 0101110 b[2:0] a[2:0] d[2:0]
load2x  | ldrh {d}, [{a}, {b}]  | 0101101 b[2:0] a[2:0] d[2:0]
load4x  | ldr {d}, [{a}, {b}]   | 0101100 b[2:0] a[2:0] d[2:0]
store1x | strb {c}, [{a}, {b}]  | 0101010 b[2:0] a[2:0] c[2:0]
store2x | strh {c}, [{a}, {b}]  | 0101001 b[2:0] a[2:0] c[2:0]
store4x | str {c}, [{a}, {b}]   | 0101000 b[2:0] a[2:0] c[2:0]
reload  | ldr {d}, [sp, #{i}]   | 10011 d[2:0] i[9:2]
spill   | str {a}, [sp, #{i}]   | 10010 a[2:0] i[9:2]
compare | cmp {a}, {b}          | 0100001010 b[2:0] a[2:0]
compare | cmp {a}, {b}          | 01000101 a[3] b[3:0] a[2:0]
comparei | cmp {a}, #{i}        | 00101 a[2:0] i[7:0]
jump    | b #{t}                | 11100 t[11:1]
call    | bl #{t}               | 11110 t[22:12] 11111 t[11:1]
call_pointer | blx {a}          | 010001111 a[3:0] 000
grow    | sub sp, #{i}          | 101100001 i[8:2]
shrink  | add sp, #{i}          | 101100000 i[8:2]
push_link | push {{lr}}         | 1011010100000000
pop_link | pop {{pc}}           | 1011110100000000
push_low | push {{r4, r5, r6, r7}} | 1011010011110000
pop_low | pop {{r4, r5, r6, r7}} | 1011110011110000
""" + branch_forms("", "1101 {} t[8:1]")

_FOR_MICROKERNELS = """\
load_2_words | ldm r4!, {{r0, r1}} | 1100110000000011
load_3_words | ldm r4!, {{r0, r1, r2}} | 1100110000000111
load_4_words | ldm r4!, {{r0, r1, r2, r3}} | 1100110000001111
load_halves | ldrsh {d}, [{a}, {b}] | 0101111 b[2:0] a[2:0] d[2:0]
load_entry | ldm r5!, {{r3, r4}} | 1100110100011000
reverse | rev {d}, {a}          | 1011101000 a[2:0] d[2:0]
test_copy | movs {d}, {a}       | 0000000000 a[2:0] d[2:0]
add_carry | adcs {d}, {b}       | 0100000101 b[2:0] d[2:0]
"""
_LOW = tuple(range(8))
LINK = 14


@dataclass(frozen=True)
class Thumb(Isa):
    """Most instructions reach only r0 to r7. The rest serve for sums, and as quick spill slots."""

    registers: tuple[int, ...] = (*_LOW, 8, 9, 10, 11, 12, LINK)
    forms = table(NARROW + _FOR_MICROKERNELS)
    register_names = (*(f"r{n}" for n in range(9)), "sb", "sl", "fp", "ip", "sp", "lr")
    parameters = arguments = (0, 1, 2, 3)
    stack_pointer = 13
    branch_origin = 4
    hoists_constants = False
    only_narrow: ClassVar[bool] = True  # it has no 32-bit forms, which reach every register

    def usable(self, name: str, kind: RegisterClass = GENERAL) -> tuple[int, ...]:
        narrow = self.only_narrow and kind is GENERAL and name not in ("mov", "+", "call_pointer")
        return _LOW if narrow else super().usable(name, kind)

    def is_dear(self, constant: int) -> bool:
        return not self.hoists_constants and len(self.constant(0, constant)) > 4

    def to_bytes(self, word: int, bits: int) -> bytes:
        halves = (word >> 16, word & 0xFFFF) if bits == 32 else (word,)
        return b"".join(half.to_bytes(2, "little") for half in halves)

    def emit(self, name: str, **operands: int) -> bytes:
        try:
            return super().emit(name, **operands)
        except TooFar:
            if name != "jump" or LINK in self.registers:
                raise
            return self.emit("call", **operands)

    def compares_with(self, test: str, constant: int) -> bool:
        return self.takes("comparei", constant)

    def near_branch(self, test: str, operands: dict[str, int], distance: int) -> bytes:
        """With no operands, it tests the flags that the instruction before it left."""
        name = "compare" if "b" in operands else "comparei"
        compare = self.emit(name, **operands) if operands else b""
        return compare + self.emit(f"if{test}", t=distance - len(compare) - self.branch_origin)

    def constant(self, register: int, value: int) -> bytes:
        if 0 <= value < 256:
            return self.emit("set", d=register, i=value)
        same = {"d": register, "a": register}
        if -256 <= value < 0:
            return self.constant(register, ~value) + self.emit("invert", **same)
        if low := value & 255:
            zeros = (value & -value).bit_length() - 1
            if not 0 < value >> zeros < 256:
                return self.constant(register, value - low) + self.emit("+i", **same, i=low)
        zeros = (value & -value).bit_length() - 1
        top = value >> zeros
        top &= (1 << 32 - zeros) - 1 if zeros >= 24 else -1
        return self.constant(register, top) + self.emit("<<i", **same, i=zeros)

    def frame(self, spill_bytes: int, outermost: bool) -> tuple[bytes, bytes]:
        enter, leave = self.emit("push_link"), self.emit("pop_link")
        if outermost:
            push, pop = self.emit("push_low"), self.emit("pop_low")
            enter += push + b"".join(self.emit("mov", d=n, a=n + 4) for n in range(4, 8)) + push
            leave = (
                pop + b"".join(self.emit("mov", d=n + 4, a=n) for n in range(4, 8)) + pop + leave
            )
        # With the link, an odd number of words keeps the stack on a multiple of eight.
        size = aligned(spill_bytes + 4, 8) - 4
        for step in (min(504, left) for left in range(size, 0, -504)):
            enter, leave = enter + self.emit("grow", i=step), self.emit("shrink", i=step) + leave
        return enter, leave
