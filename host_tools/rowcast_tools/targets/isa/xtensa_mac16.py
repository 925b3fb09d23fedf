"""What the ESP32 and the S3 have and the S2 lacks: zero-overhead loops, and the MAC16 unit.

MAC16 multiplies a half of one word by a half of another, and adds that to one 40-bit sum. Its
own registers, m0 to m3, are filled by loads that can share an instruction with a product.
"""

from __future__ import annotations

from dataclasses import dataclass

from .forms import table
from .instructions import Instruction
from .xtensa import Xtensa

# Instructions name these real registers outright, as each has only one use. A product's first
# factor is in m0 or m1, and its second in m2, m3 or a general register.
M0, M1, M2, M3, SUM = range(16, 21)
# The low or high halves that a product takes of its first and second factors, and their bits.
_HALVES = {"ll": "00", "hl": "01", "hh": "11"}

_FORMS = """
loop        | loop {a}, {t}         | u[7:0] 1000 a[3:0] 0111 0110
set_sum     | wsr.acclo {a}         | 00010011 00010000 a[3:0] 0000
set_sum_top | wsr.acchi {a}         | 00010011 00010001 a[3:0] 0000
sum         | rsr.acclo {d}         | 00000011 00010000 d[3:0] 0000
sum_top     | rsr.acchi {d}         | 00000011 00010001 d[3:0] 0000
load_factor | ldinc m{w}, {a}       | 10000000 00 w[1:0] a[3:0] 0000 0100
"""
# Each kind of product, the halves with which the microkernels use it, and its encoding.
_PRODUCTS = (
    ("mac_m", "ll hl", "da.%s m{x}, {b}", "011010%s 0 x[0] 00 0000 b[3:0]"),
    (
        "load_mac_m",
        "ll hl hh",
        "da.%s.ldinc m{w}, {a}, m{x}, {b}",
        "010010%s 0 x[0] w[1:0] a[3:0] b[3:0]",
    ),
    (
        "load_mac_mm",
        "ll hh",
        "dd.%s.ldinc m{w}, {a}, m{x}, m{y}",
        "000010%s 0 x[0] w[1:0] a[3:0] 0 Y[0] 00",
    ),
)
_FORMS += "".join(
    f"{name}_{halves} | mula.{text % halves} | {pattern % _HALVES[halves]} 0100\n"
    for name, used, text, pattern in _PRODUCTS
    for halves in used.split()
)
_FETCH_BYTES = 4


@dataclass(frozen=True)
class XtensaMac16(Xtensa):
    forms = {**Xtensa.forms, **table(_FORMS)}  # noqa: RUF012

    def encode(self, instruction: Instruction, address: int, distance: int) -> bytes:
        if instruction.name == "loop":
            # The body's first instruction must not straddle two fetches.
            padding = self.emit("nop") * ((address + 3) % _FETCH_BYTES > 1)
            reach = max(0, distance - len(padding) - self.branch_origin)
            return padding + self.emit("loop", a=instruction.reads[0], t=reach)
        if any(M0 <= each <= SUM for each in (*instruction.writes, *instruction.reads)):
            return self.emit(instruction.name, **_operands(instruction))
        return super().encode(instruction, address, distance)


def _operands(instruction: Instruction) -> dict[str, int]:
    """A load reads its pointer first, and moves it a word on before it loads."""
    general = [each for each in instruction.reads if each < M0]
    operands = dict(
        zip("b" if instruction.name.startswith("mac_m") else "ab", general, strict=False)
    )
    for each in instruction.reads:
        if M0 <= each <= M3:
            operands["x" if each < M2 else "y"] = each - M0
    for each in instruction.writes:
        if M0 <= each <= M3:
            operands["w"] = each - M0
        elif each < M0 and not instruction.is_load:
            operands["d"] = each
    return operands
