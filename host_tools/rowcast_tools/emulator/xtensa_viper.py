"""The further Xtensa instructions that mpy-cross emits for viper, and our compiler never does."""

from __future__ import annotations

from ..targets.isa.forms import table
from .xtensa_extension import WRAPPED

FORMS = table("""
short_set   | movi.n {d}, {i}        | i[3:0] d[3:0] 0 i[6:4] 1100
literal     | l32r {d}, {i}          | i[17:2] d[3:0] 0001
shift_zeros | srl {d}, {a}           | 10010001 d[3:0] 0000 a[3:0] 0000
""")

MEANINGS = {
    "short_set": "{d} = {i} - 128 * ({i} >= 96)",
    # A literal lies before the code that loads it.
    "literal": "{d}, = unpack(memory, ({here} + 3 & -4) + {i} - 0x40000 - base)",
    "shift_zeros": WRAPPED % "({a} & 0xFFFFFFFF) >> amount",
}
