"""Runs the Xtensa instructions that our compiler emits, which unicorn cannot.

Each basic block becomes a Python function. Instructions are counted exactly. Cycles are only an
estimate: one per instruction, and two more per taken branch.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from ..targets.isa.operators import wrap
from ..targets.isa.xtensa import Xtensa, decode
from .core import PAGE, Core, Fault

_TAKEN_BRANCH = 2
_WINDOW = 8
_WRAPPED = "{d} = (%s) + 0x80000000 & 0xFFFFFFFF; {d} -= 0x80000000"
_AT = "at = ({a} & 0xFFFFFFFF) + ({i} - base)"
_WRITE = _AT + "\nif at & %d or not writable[at >> 12]: refuse(at)\n"
_READ = _AT + "\nif at & %d or not readable[at >> 12]: refuse(at)\n"
_MEANINGS = {
    "mov": "{d} = {a}",
    "set": "{d} = {i}",
    **{name: _WRAPPED % f"{{a}} {name} {{b}}" for name in "+-*"},
    **{name: f"{{d}} = {{a}} {name} {{b}}" for name in "&|^"},
    "high": "{d} = {a} * {b} >> 32",
    "divide": _WRAPPED % "({a} & 0xFFFFFFFF) // ({b} & 0xFFFFFFFF)",
    "least": "{d} = {a} if {a} < {b} else {b}",
    "most": "{d} = {a} if {a} > {b} else {b}",
    "negate": _WRAPPED % "-{a}",
    "extend": "{d} = ({a} & 255 ^ 128) - 128",
    "+i": _WRAPPED % "{a} + {i}",
    "<<i": _WRAPPED % "{a} << {i}",
    ">>i": "{d} = {a} >> {i}",
    "aim_left": "amount = {a} & 31",
    "aim_right": "amount = {a} & 31",
    "shift_left": _WRAPPED % "{a} << amount",
    "shift_right": "{d} = {a} >> amount",
    "load1": _READ % 0 + "{d} = memory[at]",
    "load2": _READ % 1 + "{d} = memory[at] | memory[at + 1] << 8",
    "load2s": _READ % 1 + "{d} = (memory[at] | memory[at + 1] << 8 ^ 0x8000) - 0x8000",
    "load4": _READ % 3 + "{d}, = unpack(memory, at)",
    "store1": _WRITE % 0 + "memory[at] = {b} & 255",
    "store2": _WRITE % 1 + "memory[at] = {b} & 255; memory[at + 1] = {b} >> 8 & 255",
    "store4": _WRITE % 3 + "pack(memory, at, {b})",
    "enter": "r[1] -= {i}",
}
_RETURN, _CALL = -1, -2


class XtensaCore(Core):
    identity = b"".join(Xtensa().frame(0, outermost=False))

    def __init__(self, base: int) -> None:
        super().__init__()
        self._base = base
        self._memory = bytearray()
        self._blocks: dict[int, tuple[Callable[[list[int]], int], int, int]] = {}
        self._names: dict[str, Any] = {
            "base": base, "memory": self._memory, "readable": [], "writable": [],
            "refuse": self._refuse, "unpack": struct.Struct("<i").unpack_from,
            "pack": struct.Struct("<i").pack_into,
        }  # fmt: skip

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
        """Native code divides by itself, and only viper would call this."""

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
        if address in watched:
            watched[address]()
        while True:
            block, count, following = blocks.get(address) or self._translate(address)
            address = block(registers)
            self.instructions += count
            self.cycles += count if address == following else count + _TAKEN_BRANCH
            if address == _RETURN:
                return registers[2]
            if address == _CALL:
                callee, registers[_WINDOW] = registers[_WINDOW] & 0xFFFFFFFF, 0
                window = [0, registers[1], *registers[_WINDOW + 2 :], *[0] * _WINDOW]
                registers[_WINDOW + 2] = self._run(callee, window)
                address = following

    def _translate(self, start: int) -> tuple[Callable[[list[int]], int], int, int]:
        lines: list[str] = []
        address, ending = start, ""
        while not ending:
            found = decode(self.read(address, 3), address)
            if not found:
                raise Fault(f"an unknown instruction at {address:#x}")
            name, fields = found.name, found.fields
            address += found.size
            text = {key: f"r[{n}]" if key in "dab" else f"({n})" for key, n in fields.items()}
            if name in _MEANINGS:
                lines.append(_MEANINGS[name].format(**text))
            elif name.startswith("if"):
                ending = f"return {fields['t']} if {_test(name[2:], text)} else {address}"
            elif name.startswith("call"):
                ending = f"r[{_WINDOW}] = {text.get('t') or text['a']}; return {_CALL}"
            else:
                ending = f"return {fields.get('t', _RETURN)}"
        body = "\n".join([*lines, ending]).replace("\n", "\n    ")
        exec(f"def block(r):\n    {body}", self._names)  # built from decoded numbers alone
        self._blocks[start] = (self._names["block"], len(lines) + 1, address)
        return self._blocks[start]


def _test(name: str, text: dict[str, str]) -> str:
    return f"{text['a']} {name.removesuffix('0')} {text.get('b', 0)}"
