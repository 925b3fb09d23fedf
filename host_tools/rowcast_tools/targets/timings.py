"""Published instruction timings at zero wait states. docs/reference/benchmarks.md lists them.

This is a model, and a low one: it has no flash waits, caches, bus contention or interrupts. The
baselines were counted with the same timings, so changing one breaks the comparison.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import capstone


@dataclass(frozen=True)
class Cost:
    cycles: int  # without the penalty for a taken branch
    always_branches: bool = False
    loaded: str | None = None
    needs: tuple[str, ...] = ()


_ARM_BRANCHES = frozenset({"b", "b.w", "bl", "bx", "blx"})
_ARM_TRANSFERS = ("ldm", "stm", "push", "pop")
_M4_CYCLES = {"ldrd": 3, "strd": 3, "sdiv": 7, "udiv": 7}
_RV32_LOADS = frozenset({"lb", "lbu", "lh", "lhu", "lw", "lwsp"})
_RV32_JUMPS = frozenset({"j", "jal", "jr", "jalr", "ret"})
_RV32_FIRST_UNREAD = frozenset({"li", "lui", "mv", "addi4spn", "sw", "swsp"})


def _listed(operands: str) -> list[str]:
    return re.findall(r"\w+", operands.partition("{")[2])


def _cortex_m0plus(name: str, operands: str) -> Cost:
    if name.startswith(_ARM_TRANSFERS):
        listed = _listed(operands)
        return Cost(1 + len(listed) + listed.count("pc"), "pc" in listed)
    slow = name == "bl" or name.startswith(("ldr", "str"))
    return Cost(1 + slow, name in _ARM_BRANCHES)


def _cortex_m4(name: str, operands: str) -> Cost:
    if name.startswith(_ARM_TRANSFERS):
        return Cost(1 + len(_listed(operands)))
    if name[:4] in _M4_CYCLES:
        return Cost(_M4_CYCLES[name[:4]])
    if name.startswith("ldr"):
        return Cost(2, loaded=operands.partition(",")[0])
    return Cost(1, name in _ARM_BRANCHES)


def _hazard3(name: str, operands: str) -> Cost:
    full_name, words = name.removeprefix("c."), tuple(re.findall(r"\w+", operands))
    if full_name in _RV32_LOADS:
        return Cost(1, loaded=words[0], needs=words[1:])
    if full_name in _RV32_JUMPS:
        return Cost(1, True, needs=words[1:] or words or ("ra",))
    reads_first = full_name.startswith("b") or (
        full_name != name and full_name not in _RV32_FIRST_UNREAD
    )
    cycles = 18 if full_name.startswith(("div", "rem")) else 1
    return Cost(cycles, needs=words if reads_first else words[1:])


@dataclass(frozen=True)
class Timings:
    decoder: tuple[int, int]
    cost: Callable[[str, str], Cost]
    taken_branch: int
    pairing: Callable[[Cost, Cost], int]  # added when the second directly follows the first

    def disassembler(self) -> capstone.Cs:
        return capstone.Cs(*self.decoder)


_THUMB = (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
_RV32 = (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC)
TIMINGS = {
    "cortex-m0plus": Timings(_THUMB, _cortex_m0plus, 1, lambda first, second: 0),
    "cortex-m4": Timings(
        _THUMB, _cortex_m4, 2, lambda first, second: -bool(first.loaded and second.loaded)
    ),
    "rv32imc": Timings(_RV32, _hazard3, 1, lambda first, second: first.loaded in second.needs),
}
