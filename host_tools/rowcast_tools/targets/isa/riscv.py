"""RV32IMC: the RP2350's Hazard3, and the ESP32-C3 and C6."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.layer import aligned
from .base import CompareAndBranch
from .forms import table

_R = "b[4:0] a[4:0] {} d[4:0] 0110011"
_BRANCHES = {
    "==": "eq 000", "!=": "ne 001", "<": "lt 100", ">=": "ge 101",
    "<u": "ltu 110", ">=u": "geu 111",
}  # fmt: skip

_FORMS = f"""
mov     | c.mv {{d}}, {{a}}           | 1000 d[4:0] a[4:0] 10
set     | c.li {{d}}, {{i}}           | 010 s[5] d[4:0] s[4:0] 01
set     | addi {{d}}, zero, {{i}}     | s[11:0] 00000 000 d[4:0] 0010011
set_top | lui {{d}}, {{i}}            | i[19:0] d[4:0] 0110111
+       | c.add {{d}}, {{b}}          | 1001 d[4:0] b[4:0] 10
+       | add {{d}}, {{a}}, {{b}}       | 0000000 {_R.format("000")}
-       | c.sub {{d}}, {{b}}          | 100011 D[2:0] 00 B[2:0] 01
-       | sub {{d}}, {{a}}, {{b}}       | 0100000 {_R.format("000")}
<<      | sll {{d}}, {{a}}, {{b}}       | 0000000 {_R.format("001")}
^       | xor {{d}}, {{a}}, {{b}}       | 0000000 {_R.format("100")}
>>      | sra {{d}}, {{a}}, {{b}}       | 0100000 {_R.format("101")}
|       | or {{d}}, {{a}}, {{b}}        | 0000000 {_R.format("110")}
&       | and {{d}}, {{a}}, {{b}}       | 0000000 {_R.format("111")}
*       | mul {{d}}, {{a}}, {{b}}       | 0000001 {_R.format("000")}
high    | mulh {{d}}, {{a}}, {{b}}      | 0000001 {_R.format("001")}
divide  | divu {{d}}, {{a}}, {{b}}      | 0000001 {_R.format("101")}
negate  | neg {{d}}, {{a}}            | 0100000 a[4:0] 00000 000 d[4:0] 0110011
+i      | c.addi {{d}}, {{i}}         | 000 s[5] d[4:0] s[4:0] 01
+i      | addi {{d}}, {{a}}, {{i}}      | s[11:0] a[4:0] 000 d[4:0] 0010011
^i      | xori {{d}}, {{a}}, {{i}}      | s[11:0] a[4:0] 100 d[4:0] 0010011
|i      | ori {{d}}, {{a}}, {{i}}       | s[11:0] a[4:0] 110 d[4:0] 0010011
&i      | andi {{d}}, {{a}}, {{i}}      | s[11:0] a[4:0] 111 d[4:0] 0010011
<<i     | c.slli {{d}}, {{i}}         | 0000 d[4:0] i[4:0] 10
<<i     | slli {{d}}, {{a}}, {{i}}      | 0000000 i[4:0] a[4:0] 001 d[4:0] 0010011
>>i     | c.srai {{d}}, {{i}}         | 100001 D[2:0] i[4:0] 01
>>i     | srai {{d}}, {{a}}, {{i}}      | 0100000 i[4:0] a[4:0] 101 d[4:0] 0010011
>>>i    | srli {{d}}, {{a}}, {{i}}      | 0000000 i[4:0] a[4:0] 101 d[4:0] 0010011
load1   | lbu {{d}}, {{i}}({{a}})       | s[11:0] a[4:0] 100 d[4:0] 0000011
load1s  | lb {{d}}, {{i}}({{a}})        | s[11:0] a[4:0] 000 d[4:0] 0000011
load2s  | lh {{d}}, {{i}}({{a}})        | s[11:0] a[4:0] 001 d[4:0] 0000011
load2   | lhu {{d}}, {{i}}({{a}})       | s[11:0] a[4:0] 101 d[4:0] 0000011
load4   | c.lw {{d}}, {{i}}({{a}})      | 010 i[5:3] A[2:0] i[2] i[6] D[2:0] 00
load4   | lw {{d}}, {{i}}({{a}})        | s[11:0] a[4:0] 010 d[4:0] 0000011
store1  | sb {{b}}, {{i}}({{a}})        | s[11:5] b[4:0] a[4:0] 000 s[4:0] 0100011
store2  | sh {{b}}, {{i}}({{a}})        | s[11:5] b[4:0] a[4:0] 001 s[4:0] 0100011
store4  | c.sw {{b}}, {{i}}({{a}})      | 110 i[5:3] A[2:0] i[2] i[6] B[2:0] 00
store4  | sw {{b}}, {{i}}({{a}})        | s[11:5] b[4:0] a[4:0] 010 s[4:0] 0100011
reload  | c.lwsp {{d}}, {{i}}(sp)     | 010 i[5] d[4:0] i[4:2] i[7:6] 10
reload  | lw {{d}}, {{i}}(sp)         | s[11:0] 00010 010 d[4:0] 0000011
spill   | c.swsp {{a}}, {{i}}(sp)     | 110 i[5:2] i[7:6] a[4:0] 10
spill   | sw {{a}}, {{i}}(sp)         | s[11:5] a[4:0] 00010 010 s[4:0] 0100011
jump    | c.j {{t}}                 | 101 t[11] t[4] t[9:8] t[10] t[6] t[7] t[3:1] t[5] 01
jump    | j {{t}}                   | t[20] t[10:1] t[11] t[19:12] 00000 1101111
call    | jal {{t}}                 | t[20] t[10:1] t[11] t[19:12] 00001 1101111
call_pointer | c.jalr {{a}}         | 1001 a[4:0] 00000 10
return  | c.jr ra                 | 1000 00001 00000 10
""" + "".join(
    f"if{test} | b{kind[:-4]} {{a}}, {{b}}, {{t}} | "
    f"t[12] t[10:5] b[4:0] a[4:0] {kind[-3:]} t[4:1] t[11] 1100011\n"
    for test, kind in _BRANCHES.items()
)
_ZERO, _LINK = 0, 1
_KEPT_FOR_C = (8, 9, *range(18, 28))


@dataclass(frozen=True)
class RiscV(CompareAndBranch):
    # x8 to x15 have the short encodings. gp and tp belong to the firmware.
    registers: tuple[int, ...] = (*range(8, 16), _LINK, 5, 6, 7, *range(16, 32))
    forms = table(_FORMS)
    register_names = (
        "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1",
        *(f"a{n}" for n in range(8)), *(f"s{n}" for n in range(2, 12)), "t3", "t4", "t5", "t6",
    )  # fmt: skip
    parameters = arguments = (10, 11, 12, 13)
    stack_pointer = 2
    branch_origin = 0
    loads_stall = True

    def compares_with(self, test: str, constant: int) -> bool:
        return constant == 0

    def near_branch(self, test: str, operands: dict[str, int], distance: int) -> bytes:
        return super().near_branch(test, {"b": _ZERO, **operands}, distance)

    def constant(self, register: int, value: int) -> bytes:
        if code := self.attempt("set", d=register, i=value):
            return code
        top = value + 0x800 >> 12
        code, rest = self.emit("set_top", d=register, i=top & 0xFFFFF), value - (top << 12)
        return code + self.emit("+i", d=register, a=register, i=rest) if rest else code

    def frame(self, spill_bytes: int, outermost: bool) -> tuple[bytes, bytes]:
        saved = (_LINK, *(_KEPT_FOR_C if outermost else ()))
        size, stack = aligned(spill_bytes + 4 * len(saved), 16), self.stack_pointer
        slots = list(zip(saved, range(spill_bytes, size, 4), strict=False))
        saves = b"".join(self.emit("spill", a=register, i=offset) for register, offset in slots)
        loads = b"".join(self.emit("reload", d=register, i=offset) for register, offset in slots)
        grow, shrink = (self.emit("+i", d=stack, a=stack, i=step) for step in (-size, size))
        return grow + saves, loads + shrink + self.emit("return")
