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
from ..codegen.native.entry import sequencer_code
from ..targets import costs, mpy
from ..targets.cores import CORES
from .processor import Processor
from .worst_case import WorstCase


@dataclass
class Tally:
    """The latest frame's cycles in machine code, and what it asked of the firmware."""

    kernels: Counter[int] = field(default_factory=Counter)  # by node
    sequencer: int = 0
    instructions: int = 0
    actions: int = 0
    kernel_calls: int = 0
    read_sizes: Counter[int] = field(default_factory=Counter)  # A size of 0 is a seek.
    widens: bool = False  # whether the reads widen 4-bit weights
    second_core: int = 0  # how long the worker is at work
    overlaps: Counter[int] = field(default_factory=Counter)  # by node, while both cores work

    def bytecode(self, each: costs.Costs) -> int:
        return each.frame + each.action * self.actions + each.kernel_call * self.kernel_calls

    def reads(self, each: costs.Costs) -> int:
        sizes, each = self.read_sizes.items(), each.with_widening() if self.widens else each
        return sum(count * (each.read_work(size) if size else each.seek) for size, count in sizes)


def program_for(cpu: Processor, bundle: Bundle, manifest: Any, control: int) -> ViperProgram:
    if "native" not in manifest:
        return ViperProgram(cpu, bundle, manifest, control)
    kind = ImportedProgram if "module" in manifest["native"] else NativeProgram
    if "sequencer" in manifest["native"]:
        kind = PairedProgram
    return kind(cpu, bundle, manifest, control)


class ViperProgram:
    def __init__(self, cpu: Processor, bundle: Bundle, manifest: Any, control: int) -> None:
        self._cpu, self._control = cpu, control
        self._arguments = cpu.reserve(64)
        self._function_object = self._fake_function_object()
        self._load(bundle, manifest)
        self.tally = Tally()
        self.worst_case: WorstCase | None = None

    def _load(self, bundle: Bundle, manifest: Any) -> None:
        self._start, self._advance = self._viper("start"), self._viper("advance")
        self._kernels = [self._viper(name) for name in manifest["kernels"]]

    def start(self, *addresses: int) -> int:
        self._cpu.core.instructions = 0
        result, cycles = self._call(self._start, self._control, *addresses)
        self.tally = Tally(sequencer=cycles)
        return result

    def advance(self) -> int:
        action, cycles = self._call(self._advance, self._control)
        self.tally.sequencer += cycles
        self.tally.actions += 1
        return action

    def run_kernel(self, index: int) -> None:
        self.tally.kernels[self._node()] += self._call(self._kernels[index], self._control)[1]
        self.tally.kernel_calls += 1

    def _node(self) -> int:
        return self._word(layout.CALL_INDEX)

    def _word(self, index: int) -> int:
        return int.from_bytes(self._cpu.read(self._control + 4 * index, 4), "little")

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


class _SlicedProgram(ViperProgram):
    """One call runs many units, so cycles are shared out as the code passes between routines."""

    _running: int | None = None
    _since = 0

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
        self.tally.kernel_calls += 1


class NativeProgram(_SlicedProgram):
    """The runtime's sequencer, with the bundle's code blocks.

    Emulators are slow to run code that changes. So where a core would empty its caches, the block
    that has just been installed gets an address of its own, and runs there.
    """

    _record = 0  # the arena offset of the next call's record

    def _load(self, bundle: Bundle, manifest: Any) -> None:
        cpu, architecture = self._cpu, CORES[self._cpu.name].architecture
        code, starts = sequencer_code(architecture, 1 + ("sequencer" in manifest["native"]))
        self._start = self._advance = cpu.load_code(code)
        base = self._start & ~1
        self._entries = {name: base + start for name, start in starts.items()}
        cpu.write(base + starts["synchronise"], cpu.core.identity)
        cpu.core.watch(base + starts["synchronise"], self._move_block)
        cpu.core.on_block[base + starts["advance"]] = partial(self._enter, False)
        self._blocks: dict[bytes, int] = {}
        self._routines = _routine_offsets(bytes(bundle.section(layout.SECTION_TABLES)))
        self._buffer: list[int] = []
        if architecture == "xtensawin":
            buffer = cpu.reserve(4 + manifest["native"]["code_bytes"], writable=True)
            self._buffer = [cpu.load(struct.pack("<I", buffer) * (mpy.BODY_OF_FUNCTION + 1))]

    def start(self, *addresses: int) -> int:
        return super().start(*addresses, *self._buffer)

    def _routine(self, address: int) -> None:
        if self._running is None:  # Otherwise it is only another code block's that starts here.
            self._enter(True)
            if self.worst_case:
                self.worst_case.note(address, self._control + self._record)

    def _move_block(self) -> None:
        cpu = self._cpu
        code = cpu.read(*map(self._word, (layout.CONTROL_CODE_ENTRY, layout.CONTROL_CODE_BYTES)))
        if code not in self._blocks:
            self._blocks[code] = address = cpu.load_code(code) & ~1
            for offset in self._routines:
                if offset < len(code):
                    cpu.core.on_block[address + offset] = partial(self._routine, address + offset)
        entry = struct.pack("<I", self._blocks[code])
        cpu.write(self._control + 4 * layout.CONTROL_CODE_ENTRY, entry)


class PairedProgram(NativeProgram):
    """A bundle for two cores. With no worker, it makes a pair's second call and then its first.

    It makes an errand at once. The tally says what two cores would save, since neither call waits
    for the other, unless the worker is still on an errand.
    """

    def _load(self, bundle: Bundle, manifest: Any) -> None:
        super()._load(bundle, manifest)
        self._second_record = layout.ADDRESS_BYTES * manifest["hooks"][-1][1]
        self._forked = self._joined = self._first_core = 0
        self._cpu.core.on_block[self._entries["fork"]] = self._fork
        self._cpu.core.on_block[self._entries["join"]] = self._join
        self._cpu.core.on_block[self._entries["start_errand"]] = self._start_errand
        self._cpu.core.on_block[self._entries["end_errand"]] = self._end_errand
        self._errand_start: int | None = None
        self._errand_node = self._errand_end = self._delay = 0

    def start(self, *addresses: int) -> int:
        self._errand_end = 0
        return super().start(*addresses)

    def _errand_left(self) -> int:
        """How much longer the worker's errand would take."""
        if not self._errand_end:
            return 0
        return max(0, self._errand_end - self._now() + self.tally.overlaps.total())

    def _start_errand(self) -> None:
        self._errand_start, self._errand_node = self._cpu.core.cycles, self._node()

    def _end_errand(self) -> None:
        if left := self._errand_left():
            self.tally.overlaps[self._errand_node] -= left
        self._errand_end = 0

    def _now(self) -> int:
        """The time on one core, with the firmware's work, since a pair may hold a read."""
        firmware = self.tally.bytecode(costs.REFERENCE) + self.tally.reads(costs.REFERENCE)
        return self._cpu.core.cycles + firmware

    def _fork(self) -> None:
        self._forked = -1

    def _join(self) -> None:
        self._enter(False)
        self._first_core = self._now() - self._forked
        self._joined, self._record = self._cpu.core.cycles, self._second_record

    def _enter(self, is_kernel: bool) -> None:
        if self._forked < 0:  # The worker starts as the sequencer goes on.
            self._forked, self._delay = self._now(), self._errand_left()
        if self._errand_start is not None and self._running is not None:
            spent = self._cpu.core.cycles - self._errand_start
            self._errand_end = self._now() - self.tally.overlaps.total()
            self.tally.second_core += spent
            self.tally.overlaps[self._running] += spent
            self._errand_start = None
        if self._record and self._running is not None:
            spent = self._cpu.core.cycles - self._joined
            if self._delay < self._first_core:  # Otherwise the first core takes the call back.
                self.tally.second_core += spent
                self.tally.overlaps[self._running] += min(spent, self._first_core - self._delay)
            self._record = 0
        super()._enter(is_kernel)


def _routine_offsets(tables: bytes) -> set[int]:
    """Where routines start, in any code block."""
    header = struct.unpack_from(f"<{layout.TABLES_HEADER_WORDS}I", tables)
    size = header[layout.TABLES_NODES] * layout.BUFFER_WORDS
    words = struct.unpack_from(f"<{size}I", tables, header[layout.TABLES_BUFFERS])
    records = words[layout.BUFFER_RECORD :: layout.BUFFER_WORDS]
    return {4 * struct.unpack_from("<H", tables, at + 2 * layout.NODE_KERNEL)[0] for at in records}


class ImportedProgram(_SlicedProgram):
    """A native bundle of format 1, whose module holds its sequencer and all its routines."""

    def _load(self, bundle: Bundle, manifest: Any) -> None:
        code = mpy.parse(bytes(bundle.section(layout.SECTION_CODE))).viper.body
        self._start = self._advance = self._cpu.load_code(code)
        routines = json.loads(bytes(bundle.section(layout.SECTION_REPORT)))["code"]["routines"]
        for name, (offset, _) in routines.items():
            address = (self._start & ~1) + offset
            self._cpu.core.on_block[address] = partial(self._enter, name in manifest["kernels"])
