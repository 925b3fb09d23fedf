"""How a group of instructions tells `xtensa_core` what they do, and when they stall."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..targets.isa.xtensa import Decoded

WRAPPED = "{d} = ((%s) + 0x80000000 & 0xFFFFFFFF) - 0x80000000"
_UNALIGNED_CYCLES = 2


@dataclass(frozen=True, kw_only=True)
class Extension:
    """A meaning is Python source, to be filled in with an instruction's fields.

    `{d}`, `{a}` and `{b}` become general registers, which hold signed numbers. Any other field
    becomes its number. The source may use `memory`, and whatever `registers` and `names` add.
    """

    meanings: Mapping[str, str]
    overrides: Mapping[str, str] = field(default_factory=dict)  # for the core's own instructions
    # Variables that start at zero in each function. They are quicker than state in `names`.
    registers: tuple[str, ...] = ()
    names: Callable[[], Mapping[str, object]] = dict  # makes helpers and state for one core
    # The cycles that an instruction waits, given those before it in its straight run of code.
    stall: Callable[[Sequence[Decoded], Decoded], int] = lambda _before, _instruction: 0


def reading(size: int, offset: str = "{i}") -> str:
    """Source that sets `at` to the index in `memory` of `{a}` plus the offset, and checks it."""
    return _access("readable", size, offset)


def writing(size: int, offset: str = "{i}") -> str:
    return _access("writable", size, offset)


def anywhere(rights: str, size: int) -> str:
    """The same for an access that may be unaligned. Its cost in cycles is a guess."""
    return (
        f"at = {{a}} + {{i}} - base & 0xFFFFFFFF\n"
        f"if not ({rights}[at >> 12] and {rights}[at + {size - 1} >> 12]): refuse(at)\n"
        f"if at & {size - 1}: core.cycles += {_UNALIGNED_CYCLES}\n"
    )


def _access(rights: str, size: int, offset: str) -> str:
    unaligned = f"at & {size - 1} or " * (size > 1)
    return (
        f"at = {{a}} + {offset} - base & 0xFFFFFFFF\n"
        f"if {unaligned}not {rights}[at >> 12]: refuse(at)\n"
    )
