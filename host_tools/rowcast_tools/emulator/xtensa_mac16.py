"""What the MAC16 instructions do, for `xtensa_core`."""

from __future__ import annotations

import struct

from .xtensa_extension import WRAPPED, Extension, reading

# Each of m0 to m3 is kept as its two signed halves. The sum is cut to size only when it is read.
_LOAD = (
    "{a} = ({a} + 0x80000004 & 0xFFFFFFFF) - 0x80000000\n"
    + reading(4, "0")
    + "m{w}l, m{w}h = halves(memory, at)"
)
_HALF = {"l": "((%s & 0xFFFF ^ 0x8000) - 0x8000)", "h": "(%s >> 16)"}
_MEANINGS = {
    "set_sum": "total = total >> 32 << 32 | {a} & 0xFFFFFFFF",
    "set_sum_top": "total = total & 0xFFFFFFFF | {a} << 32",
    "sum": WRAPPED % "total",
    "sum_top": "{d} = (total >> 32 & 255 ^ 128) - 128",
    "load_factor": _LOAD,
}
for _halves in ("ll", "hl", "hh"):
    _first, _second = _halves
    _by_general = f"total += m{{x}}{_first} * {_HALF[_second] % '{b}'}"
    _MEANINGS |= {
        f"mac_m_{_halves}": _by_general,
        f"load_mac_m_{_halves}": f"{_by_general}\n{_LOAD}",
        f"load_mac_mm_{_halves}": f"total += m{{x}}{_first} * m{{y}}{_second}\n{_LOAD}",
    }

MAC16 = Extension(
    meanings=_MEANINGS,
    registers=("total", *(f"m{number}{half}" for number in range(4) for half in "lh")),
    names=lambda: {"halves": struct.Struct("<hh").unpack_from},
)
