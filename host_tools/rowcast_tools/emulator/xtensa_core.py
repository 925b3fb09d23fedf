"""Runs the Xtensa instructions that our compiler and mpy-cross emit, which unicorn cannot.

Each basic block becomes a Python function. Instructions are counted exactly. Cycles are only an
estimate: one per instruction, two more per taken branch, and the stalls that extensions declare.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from textwrap import indent
from typing import Any

from ..targets.isa.operators import wrap
from ..targets.isa.xtensa import Decoded, Xtensa, decode
from . import xtensa_viper
from .core import PAGE, Core, Fault
from .xtensa_extension import WRAPPED, reading, writing
from .xtensa_mac16 import MAC16
from .xtensa_vectors import VECTORS

_TAKEN_BRANCH = 2
_WINDOW = 8
_LONGEST_STALL = 4  # how many instructions back an extension may look
_MEANINGS = {
    "mov": "{d} = {a}",
    "set": "{d} = {i}",
    **{name: WRAPPED % f"{{a}} {name} {{b}}" for name in "+-*"},
    **{name: f"{{d}} = {{a}} {name} {{b}}" for name in "&|^"},
    "high": "{d} = {a} * {b} >> 32",
    "divide": WRAPPED % "({a} & 0xFFFFFFFF) // ({b} & 0xFFFFFFFF)",
    "least": "{d} = {a} if {a} < {b} else {b}",
    "most": "{d} = {a} if {a} > {b} else {b}",
    "negate": WRAPPED % "-{a}",
    "extend": "{d} = ({a} & 255 ^ 128) - 128",
    "+i": WRAPPED % "{a} + {i}",
    "<<i": WRAPPED % "{a} << {i}",
    ">>i": "{d} = {a} >> {i}",
    **{f"+<<{n}": WRAPPED % f"({{a}} << {n}) + {{b}}" for n in (1, 2, 3)},
    **{
        f"field{n}": f"{{d}} = ({{a}} & 0xFFFFFFFF) >> {{i}} & {(1 << n) - 1}" for n in range(1, 17)
    },
    "aim_left": "amount = {a} & 31",
    "aim_right": "amount = {a} & 31",
    "shift_left": WRAPPED % "{a} << amount",
    "shift_right": "{d} = {a} >> amount",
    "load1": reading(1) + "{d} = memory[at]",
    "load2": reading(2) + "{d} = memory[at] | memory[at + 1] << 8",
    "load2s": reading(2) + "{d} = (memory[at] | memory[at + 1] << 8 ^ 0x8000) - 0x8000",
    "load4": reading(4) + "{d}, = unpack(memory, at)",
    "store1": writing(1) + "memory[at] = {b} & 255",
    "store2": writing(2) + "memory[at] = {b} & 255; memory[at + 1] = {b} >> 8 & 255",
    "store4": writing(4) + "pack(memory, at, {b})",
    "enter": "a1 -= {i}",
    **dict.fromkeys(("nop", "wide_nop", "barrier"), "pass"),
}
# A core gets each extension whose instructions its instruction set has.
_EXTENSIONS = (MAC16, VECTORS)
_RETURN, _CALL = -1, -2
# A function, its instructions and cycles outside any loop, and the address that follows it.
_Block = tuple[Callable[[list[int]], int], int, int, int]


class XtensaCore(Core):
    identity = b"".join(Xtensa().frame(0, outermost=False))

    def __init__(self, base: int, isa: Xtensa) -> None:
        super().__init__()
        self._isa = isa
        self._extensions = [each for each in _EXTENSIONS if any(map(isa.has, each.meanings))]
        self._meanings = {**_MEANINGS, **xtensa_viper.MEANINGS}
        self._registers = [*isa.register_names[:16], "amount"]
        self._base = base
        self._memory = bytearray()
        self._blocks: dict[int, _Block] = {}
        self._names: dict[str, Any] = {
            "base": base, "memory": self._memory, "readable": [], "writable": [],
            "refuse": self._refuse, "unpack": struct.Struct("<i").unpack_from,
            "pack": struct.Struct("<i").pack_into, "core": self, "Fault": Fault,
        }  # fmt: skip
        for extension in self._extensions:
            self._meanings |= {**extension.meanings, **extension.overrides}
            self._registers += extension.registers
            self._names |= extension.names()
        self._unset = [0] * (len(self._registers) - 16)

    def map(self, address: int, size: int, writable: bool, executable: bool) -> None:
        gap = address - self._base - len(self._memory)
        self._memory += bytes(gap + size)
        for rights, allowed in (("readable", True), ("writable", writable)):
            self._names[rights] += [False] * (gap // PAGE) + [allowed] * (size // PAGE)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._memory[address - self._base : address - self._base + size])

    def write(self, address: int, data: bytes) -> None:
        self._memory[address - self._base : address - self._base + len(data)] = data

    def intercept(self, address: int, function: Callable[[int, int], int]) -> None:
        def block(registers: list[int]) -> int:
            registers[2] = function(registers[2], registers[3])
            return _RETURN

        self._blocks[address] = (block, 0, 0, _RETURN)

    def _refuse(self, offset: int) -> None:
        raise Fault(f"a stray or unaligned access at {self._base + offset:#x}")

    def call(self, address: int, arguments: tuple[int, ...], stack: int, exit: int) -> int:
        registers = [0, stack, *arguments, *[0] * (14 - len(arguments))]
        try:
            return self._run(address, list(map(wrap, registers)))
        except (IndexError, ZeroDivisionError):
            raise Fault("a stray access, or a division by zero") from None

    def _run(self, address: int, registers: list[int]) -> int:
        blocks, watched = self._blocks, self.on_block
        registers += self._unset
        if address in watched:
            watched[address]()
        while True:
            block, count, cycles, following = blocks.get(address) or self._translate(address)
            address = block(registers)
            self.instructions += count
            self.cycles += cycles if address == following else cycles + _TAKEN_BRANCH
            if address == _RETURN:
                return registers[2]
            if address == _CALL:
                callee, registers[_WINDOW] = registers[_WINDOW] & 0xFFFFFFFF, 0
                window = [0, registers[1], *registers[_WINDOW + 2 : 16], *[0] * _WINDOW]
                registers[_WINDOW + 2] = self._run(callee, window)
                address = following

    def _straight_run(self, address: int, end: int | None = None) -> tuple[list[Decoded], int]:
        """The instructions up to `end` or through the first branch, and the address after them."""
        run: list[Decoded] = []
        while address != end and (not run or run[-1].name in self._meanings):
            found = decode(self.read(address, 4), address, self._isa, xtensa_viper.FORMS)
            if not found:
                raise Fault(f"an unknown instruction at {address:#x}")
            run.append(found._replace(fields={**found.fields, "here": address}))
            address += found.size
        return run, address

    def _source(self, run: Sequence[Decoded]) -> str:
        return "".join(self._meanings[each.name].format(**_shown(each)) + "\n" for each in run)

    def _cycles(self, run: Sequence[Decoded], before: Sequence[Decoded] = ()) -> int:
        whole = [*before, *run]
        return len(run) + sum(
            extension.stall(whole[max(0, index - _LONGEST_STALL) : index], whole[index])
            for extension in self._extensions
            for index in range(len(before), len(whole))
        )

    def _translate(self, start: int) -> _Block:
        run, address = self._straight_run(start)
        name, text = run[-1].name, _shown(run[-1])
        source = self._source(run[:-1])
        if name == "loop":
            body, address = self._straight_run(address, run[-1].fields["t"])
            if body[-1].name not in self._meanings:
                raise Fault(f"a branch inside the loop that ends at {address:#x}")
            source += (
                f"rounds = {text['a']}\n"
                f"if rounds <= 0: raise Fault('an endless loop at {address:#x}')\n"
                f"core.instructions += rounds * {len(body)}\n"
                f"core.cycles += rounds * {self._cycles(body, body)}\n"
                f"for _ in range(rounds):\n{indent(self._source(body), ' ')}"
            )
            ending = str(address)
        elif name.startswith("if"):
            test = f"{text['a']} {name[2:].removesuffix('0')} {text.get('b', 0)}"
            ending = f"{text['t']} if {test} else {address}"
        elif name.startswith("call"):
            source += f"a{_WINDOW} = {text.get('t') or text['a']}\n"
            ending = str(_CALL)
        else:
            ending = text.get("t", str(_RETURN))
        self._blocks[start] = (self._function(source, ending), len(run), self._cycles(run), address)
        return self._blocks[start]

    def _function(self, source: str, result: str) -> Callable[[list[int]], int]:
        """Registers are copied to local variables and back, since those are much quicker."""
        words = set(re.findall(r"\w+", f"{source} {result}"))
        used = {name: index for index, name in enumerate(self._registers) if name in words}
        targets = re.findall(r"(?:^|[;:])\s*([\w, ]+?) *[-+*&|^]?= ", source, re.M)
        changed = used.keys() & set(re.findall(r"\w+", " ".join(targets)))
        body = "".join(f"{name} = r[{index}]\n" for name, index in used.items()) + source
        body += "".join(f"r[{used[name]}] = {name}\n" for name in changed) + f"return {result}"
        exec(f"def block(r):\n{indent(body, ' ')}", self._names)  # built from decoded numbers alone
        function: Callable[[list[int]], int] = self._names["block"]
        return function


def _shown(instruction: Decoded) -> dict[str, str]:
    return {
        key: f"a{number}" if key in "dab" else f"({number})" if number < 0 else str(number)
        for key, number in instruction.fields.items()
    }
