"""Calls a bundle's machine code as MicroPython would, and tallies the cycles."""

from __future__ import annotations

import json
import struct
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rowcast import layout
from rowcast.bundle import Bundle

from ..codegen.board_package.build import compiled_module
from ..targets import costs, mpy
from ..targets.cores import CORES
from .processor import Processor


@dataclass
class Tally:
    """Cycles of the latest frame."""

    kernels: Counter[int] = field(default_factory=Counter)  # by node
    sequencer: int = 0
    bytecode: int = 0
    reads: int = 0
    instructions: int = 0


def program_for(cpu: Processor, bundle: Bundle, manifest: Any, control: int) -> ViperProgram:
    kind = NativeProgram if "native" in manifest else ViperProgram
    return kind(cpu, bundle, manifest, control)


class ViperProgram:
    def __init__(self, cpu: Processor, bundle: Bundle, manifest: Any, control: int) -> None:
        self._cpu, self._control = cpu, control
        self._arguments = cpu.reserve(64)
        self._function_object = self._fake_function_object()
        self._load(bundle, manifest)
        self.tally = Tally()

    def _load(self, bundle: Bundle, manifest: Any) -> None:
        self._start, self._advance = self._viper("start"), self._viper("advance")
        self._kernels = [self._viper(name) for name in manifest["kernels"]]

    def start(self, *addresses: int) -> int:
        self._cpu.core.instructions = 0
        result, cycles = self._call(self._start, self._control, *addresses)
        self.tally = Tally(sequencer=cycles, bytecode=costs.FRAME)
        return result

    def advance(self) -> int:
        action, cycles = self._call(self._advance, self._control)
        self.tally.sequencer += cycles
        self.tally.bytecode += costs.ACTION
        return action

    def run_kernel(self, index: int) -> None:
        self.tally.kernels[self._node()] += self._call(self._kernels[index], self._control)[1]
        self.tally.bytecode += costs.KERNEL_CALL

    def _node(self) -> int:
        return int.from_bytes(self._cpu.read(self._control + 4 * layout.CALL_INDEX, 4), "little")

    def _fake_function_object(self) -> int:
        """Viper finds its helpers through its function object. Our objects are plain ints."""
        cpu = self._cpu
        helpers = [0] * mpy.HELPERS
        helpers[mpy.FROM_OBJECT] = helpers[mpy.TO_OBJECT] = cpu.host_function(None)
        helpers[mpy.FLOOR_DIVIDE] = cpu.host_function(self._divide)
        address = cpu.load(struct.pack(f"<{mpy.HELPERS}I", *helpers))
        for _ in ("constants", "module", "function"):
            address = cpu.load(struct.pack("<I", address) * 4)
        return address

    def _divide(self, dividend: int, divisor: int) -> int:
        self._cpu.core.cycles += costs.DIVISION
        return dividend // divisor

    def _viper(self, name: str) -> int:
        module = mpy.parse(compiled_module(f"viper_{name}", CORES[self._cpu.name].architecture))
        return self._cpu.load_code(module.viper.body)

    def _call(self, function: int, *buffers: int) -> tuple[int, int]:
        """The function's result, and its cycles."""
        cpu, before = self._cpu, self._cpu.core.cycles
        cpu.write(self._arguments, struct.pack(f"<{len(buffers)}I", *buffers))
        result = cpu.call(function, self._function_object, len(buffers), 0, self._arguments)
        self.tally.instructions = cpu.core.instructions
        return result, cpu.core.cycles - before


class NativeProgram(ViperProgram):
    """One call runs many units, so cycles are shared out as the code passes between routines."""

    def _load(self, bundle: Bundle, manifest: Any) -> None:
        code = mpy.parse(bytes(bundle.section(layout.SECTION_CODE))).viper.body
        self._start = self._advance = self._cpu.load_code(code)
        routines = json.loads(bytes(bundle.section(layout.SECTION_REPORT)))["code"]["routines"]
        for name, (offset, _) in routines.items():
            address = (self._start & ~1) + offset
            self._cpu.core.on_block[address] = partial(self._enter, name in manifest["kernels"])
        self._running: int | None = None
        self._since = 0

    def _enter(self, is_kernel: bool) -> None:
        if self._running is not None:
            spent = self._cpu.core.cycles - self._since
            self.tally.kernels[self._running] += spent
            self.tally.sequencer -= spent
        self._running, self._since = self._node() if is_kernel else None, self._cpu.core.cycles

    def advance(self) -> int:
        action = super().advance()
        self._enter(False)
        return action

    def run_kernel(self, index: int) -> None:
        self.tally.bytecode += costs.KERNEL_CALL
