"""Stands in for rowcast.engine, so that the board's own code drives emulated machine code."""

from __future__ import annotations

import struct
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rowcast import layout, shim
from rowcast.bundle import Bundle

from .. import costs
from ..boards import CORES
from ..runtime import mpy
from ..runtime.build import compiled_module
from .processor import PAGE, Fault, Processor

# Entries of MicroPython's table of helpers for machine code.
_FROM_OBJECT, _TO_OBJECT, _FLOOR_DIVIDE, _HELPERS = 3, 4, 46, 50
_CANARY = b"\xa5"
# Checking every access from Python is slow, so only small networks get it unasked.
_ALWAYS_CHECKED_BYTES = 4096


@dataclass
class Tally:
    """Cycles of the latest frame."""

    kernels: Counter[int] = field(default_factory=Counter)  # by node
    sequencer: int = 0
    bytecode: int = 0
    reads: int = 0
    instructions: int = 0


class EmulatedEngine:
    has_size = staticmethod(shim.Engine.has_size)

    def __init__(
        self,
        bundle: Bundle,
        manifest: Any,
        core: str,
        ram: int = 0x2000_0000,
        count_cycles: bool = False,
        check_alignment: bool = False,
    ) -> None:
        small = (
            bundle.locate(layout.SECTION_WEIGHTS)[1] + manifest["arena"] <= _ALWAYS_CHECKED_BYTES
        )
        self._cpu = cpu = Processor(core, ram, count_cycles, check_alignment or small)
        self._architecture = CORES[core].architecture
        self._windows = manifest["windows"]
        self._arena_at = cpu.reserve(manifest["arena"], writable=True)
        self._guard = (self._arena_at & -PAGE, _CANARY * (self._arena_at % PAGE))
        cpu.write(*self._guard)
        self._arguments = cpu.reserve(16)
        self._copies: dict[tuple[int, int], int] = {}
        self._function_object = self._fake_function_object()
        self._start, self._advance = self._viper("start"), self._viper("advance")
        self.kernels = [partial(self._kernel, self._viper(name)) for name in manifest["kernels"]]
        self._host_wrote = False
        self.tally = Tally()

    def _fake_function_object(self) -> int:
        """Viper finds its helpers through its function object. Our objects are plain ints."""
        cpu = self._cpu
        helpers = [0] * _HELPERS
        helpers[_FROM_OBJECT] = helpers[_TO_OBJECT] = cpu.host_function(None)
        helpers[_FLOOR_DIVIDE] = cpu.host_function(self._divide)
        address = cpu.load(struct.pack(f"<{_HELPERS}I", *helpers))
        for _ in ("constants", "module", "function"):
            address = cpu.load(struct.pack("<I", address) * 4)
        return address

    def _divide(self, dividend: int, divisor: int) -> int:
        self._cpu.cycles += costs.DIVISION
        return dividend // divisor

    def _viper(self, name: str) -> int:
        module = mpy.parse(compiled_module(f"viper_{name}", self._architecture))
        return self._cpu.load_code(module.viper.body)

    def _call(self, function: int, *buffers: int) -> tuple[int, int]:
        """The function's result, and its cycles."""
        cpu, before = self._cpu, self._cpu.cycles
        cpu.write(self._arguments, struct.pack(f"<{len(buffers)}I", *buffers))
        result = cpu.call(function, self._function_object, len(buffers), 0, self._arguments)
        self.tally.instructions = cpu.instructions
        return result, cpu.cycles - before

    def _copy_in(self, role: int, buffer: Any) -> int:
        if isinstance(buffer, int):
            return 0
        data = bytes(shim.as_bytes(buffer))
        if (role, len(data)) not in self._copies:
            self._copies[role, len(data)] = self._cpu.reserve(len(data))
        self._cpu.write(self._copies[role, len(data)], data)
        return self._copies[role, len(data)]

    def start(self, arena: memoryview, *others: Any) -> int:
        self._cpu.write(self._arena_at, bytes(arena))
        self._cpu.instructions = 0
        self._host_wrote = False
        addresses = [self._copy_in(role, buffer) for role, buffer in enumerate(others)]
        result, cycles = self._call(self._start, self._arena_at, *addresses)
        self.tally = Tally(sequencer=cycles, bytecode=costs.FRAME)
        self.tally.reads = costs.SEEK if self._windows else 0
        self._copy_out(arena)
        return result

    def _copy_out(self, arena: memoryview) -> None:
        if self._cpu.read(self._guard[0], len(self._guard[1])) != self._guard[1]:
            raise Fault("a write below the arena")
        arena[:] = self._cpu.read(self._arena_at, len(arena))

    def advance(self, arena: memoryview) -> int:
        """The host's copy of the arena is brought up to date only when the host is to use it."""
        if self._host_wrote:
            self._cpu.write(self._arena_at, bytes(arena))
        action, cycles = self._call(self._advance, self._arena_at)
        self.tally.sequencer += cycles
        self.tally.bytecode += costs.ACTION
        operand, kind = divmod(action, 1 << layout.ACTION_SHIFT)
        if kind == layout.ACTION_READ:
            self.tally.reads += costs.read_cycles(self._windows[operand][1])
        self._host_wrote = kind != layout.ACTION_KERNEL
        if self._host_wrote:
            self._copy_out(arena)
        return action

    def _kernel(self, function: int, arena: memoryview) -> None:
        (node,) = struct.unpack("<I", self._cpu.read(self._arena_at + 4 * layout.CALL_INDEX, 4))
        self.tally.kernels[node] += self._call(function, self._arena_at)[1]
        self.tally.bytecode += costs.KERNEL_CALL
