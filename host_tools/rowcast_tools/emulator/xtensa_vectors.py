"""What the ESP32-S3's vector instructions do, for `xtensa_core`. A vector is 16 `bytes`.

The chip silently rounds an address down, and saturates its 40-bit sums. Our code relies on
neither, except in the loads that feed `join`, so here each is a fault.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import add, mul
from struct import Struct

from ..targets.isa.xtensa import Decoded
from ..targets.isa.xtensa_vectors import VECTOR_FORMS
from .core import Fault
from .xtensa_extension import Extension, anywhere, reading, writing

_HALVES, _WORDS = Struct("<8h"), Struct("<4i")
_SUM_BYTES = 5
_SUM_LIMIT = 1 << 8 * _SUM_BYTES - 1
# Where each of the four parts that are loaded and stored lies in the lanes' 40 bytes.
_PARTS = ((0, 16), (20, 36), (16, 20), (36, 40))
_STEP, _STEP_BY = "\n{a} += {i}", "\n{a} += {b}"
_ROUNDED = reading(16, "-({a} & 15)") + "q{w} = bytes(memory[at:at + 16])"
_LOAD = reading(16, "0") + "q{w} = bytes(memory[at:at + 16])" + _STEP
_AIM = "skipped = {a} & 15\n"
_JOIN = "(q{x} + q{y})[skipped:skipped + 16]"
_LANES = "lanes = list(map(add, lanes, map(mul, halves_of(q{x}), halves_of(q{y}))))\n"
_LANES_BY = (
    "factor = halves_of(q{y})[{i}]\n"
    "lanes = list(map(add, lanes, map(factor.__mul__, halves_of(q{x}))))\n"
)
_BITS = "q{w} = (number(q{x}) %s number(q{y})).to_bytes(16)"
_EACH = "q{w} = to_halves(*map(%s, halves_of(q{x}), halves_of(q{y})))"
_MEANINGS = {
    "move_vector": "q{w} = q{x}",
    "load_spilled": reading(16) + "q{w} = bytes(memory[at:at + 16])",
    "store_spilled": writing(16) + "memory[at:at + 16] = q{x}",
    "load16": _ROUNDED + _STEP,
    "load16_by": _ROUNDED + _STEP_BY,
    "load16_aiming": _AIM + _ROUNDED + _STEP,
    "load16_aiming_by": _AIM + _ROUNDED + _STEP_BY,
    "load8_by": reading(8, "0") + "q{w} = bytes(memory[at:at + 8]) + (q{w} or bytes(16))[8:]"
    + _STEP_BY,
    "load_copies": reading(2, "0") + "q{w} = bytes(memory[at:at + 2]) * 8" + _STEP,
    "store16": writing(16, "0") + "memory[at:at + 16] = q{x}" + _STEP,
    "store8_by": writing(8, "0") + "memory[at:at + 8] = q{x}[:8]" + _STEP_BY,
    "join": "q{w} = " + _JOIN,
    "join_on": "q{w}, q{x} = " + _JOIN + ", q{y}",
    "take_word": "{d} = words_of(q{x})[{i}]",
    "clear": "q{w} = bytes(16)",
    "zip8": "both = bytearray(32); both[::2] = q{x}; both[1::2] = q{y}\n"
    "q{x}, q{y} = bytes(both[:16]), bytes(both[16:])",
    "zip16": "both = [0] * 16; both[::2] = halves_of(q{x}); both[1::2] = halves_of(q{y})\n"
    "q{x}, q{y} = to_halves(*both[:8]), to_halves(*both[8:])",
    "unzip8": "both = q{x} + q{y}\nq{x}, q{y} = both[::2], both[1::2]",
    "unzip16": "both = halves_of(q{x}) + halves_of(q{y})\n"
    "q{x}, q{y} = to_halves(*both[::2]), to_halves(*both[1::2])",
    "and128": _BITS % "&",
    "xor128": _BITS % "^",
    "add16": "q{w} = to_halves(*saturated(map(add, halves_of(q{x}), halves_of(q{y})), 15))",
    "add32": "q{w} = to_words(*saturated(map(add, words_of(q{x}), words_of(q{y})), 31))",
    "most16": _EACH % "max",
    "most32": "q{w} = to_words(*map(max, words_of(q{x}), words_of(q{y})))",
    "least16": _EACH % "min",
    "below16": _EACH % "lambda left, right: -(left < right)",
    "shift32": "q{w} = to_words(*shifted(words_of(q{x}), amount))",
    "clear_dot": "dot = 0",
    "load_dot": "dot += sum(map(mul, bytes_of(q{x}), bytes_of(q{y})))\n" + _LOAD,
    "take_dot": "dot >>= {a} & 63\n{d} = dot if -1 << 31 <= dot < 1 << 31 else overflow()",
    "clear_lanes": "lanes = [0] * 8",
    "lanes+": _LANES,
    "load_lanes+": _LANES + _LOAD,
    "lanes_by+": _LANES_BY,
    "load_lanes_by+": _LANES_BY + _LOAD.replace("{i}", "16"),
    "take_lanes": "lanes = shifted(checked(lanes), {a} & 63)\n"
    "q{w} = to_halves(*saturated(lanes, 15))",
}  # fmt: skip
# Our code moves the parts in order, so the lanes are converted at the first store and last load.
for _part, (_start, _end) in enumerate(_PARTS):
    _size, _bytes = _end - _start, f"lane_bytes[{_start}:{_end}]"
    _MEANINGS[f"load_lanes{_part}"] = (
        f"{reading(_size, '0')}{_bytes} = memory[at:at + {_size}]{_STEP}\n"
        f"lanes = {'lanes_from(lane_bytes)' if _part == 3 else None}"
    )
    _MEANINGS[f"store_lanes{_part}"] = (
        "lane_bytes[:] = lanes_to(lanes)\n" * (_part == 0)
        + f"{writing(_size, '0')}memory[at:at + {_size}] = {_bytes}{_STEP}"
    )


def _overflow() -> int:
    raise Fault("a vector sum that saturates")


def _checked(lanes: list[int]) -> list[int]:
    if min(lanes) < -_SUM_LIMIT or max(lanes) >= _SUM_LIMIT:
        _overflow()
    return lanes


def _saturated(values: Sequence[int], bits: int) -> list[int]:
    top = (1 << bits) - 1
    return [top if each > top else ~top if each < ~top else each for each in values]


def _names() -> dict[str, object]:
    starts = range(0, 8 * _SUM_BYTES, _SUM_BYTES)
    return {
        "add": add, "mul": mul, "number": int.from_bytes, "bytes_of": Struct("16b").unpack,
        "halves_of": _HALVES.unpack, "to_halves": _HALVES.pack,
        "words_of": _WORDS.unpack, "to_words": _WORDS.pack,
        "overflow": _overflow, "checked": _checked, "saturated": _saturated,
        "shifted": lambda values, amount: [each >> amount for each in values],
        "lane_bytes": bytearray(8 * _SUM_BYTES),
        "lanes_to": lambda lanes: b"".join(
            [each.to_bytes(_SUM_BYTES, "little", signed=True) for each in _checked(lanes)]
        ),
        "lanes_from": lambda data: [
            int.from_bytes(data[at : at + _SUM_BYTES], "little", signed=True) for at in starts
        ],
    }  # fmt: skip


def _stall(before: Sequence[Decoded], instruction: Decoded) -> int:
    """A loaded vector is ready a cycle late. So is a sum, except to the next product."""
    if not before or before[-1].name not in VECTOR_FORMS:
        return 0
    last, name, fields = before[-1], instruction.name, instruction.fields
    read = {fields[each] for each in "xy" if each in fields}
    if last.name.startswith("load") and name in VECTOR_FORMS and last.fields.get("w") in read:
        return 1
    sums = last.name.endswith("+") or last.name.startswith(("load_dot", "load_lanes"))
    return sums and name.startswith(("take_dot", "take_lanes", "store_lanes"))


VECTORS = Extension(
    meanings=_MEANINGS,
    # The S3 makes unaligned scalar accesses in hardware, and vector code relies on that.
    overrides={
        "load2": anywhere("readable", 2) + "{d} = memory[at] | memory[at + 1] << 8",
        "store2": anywhere("writable", 2)
        + "memory[at] = {b} & 255; memory[at + 1] = {b} >> 8 & 255",
        "store4": anywhere("writable", 4) + "pack(memory, at, {b})",
    },
    registers=("dot", "lanes", "skipped", *(f"q{number}" for number in range(8))),
    names=_names,
    stall=_stall,
)
