"""Stands in for a board's processor, so that the board's own code drives emulated machine code."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from rowcast import layout, shim
from rowcast.bundle import Bundle

from .processor import PAGE, Fault, Processor
from .programs import Tally, program_for
from .worst_case import WorstCase

_CANARY = b"\xa5"
_TABLES = -1  # It is neither a slot nor another buffer's role.
# Checking every access from Python is slow, so only small networks get it unasked.
_ALWAYS_CHECKED_BYTES = 4096


class EmulatedEngine:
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
        self._read_sizes = [size for _, size in manifest["windows"]]
        self._widens = ["nibbles"] in manifest["hooks"]
        self._arena_at = cpu.reserve(manifest["arena"], writable=True)
        self._guard = (self._arena_at & -PAGE, _CANARY * (self._arena_at % PAGE))
        cpu.write(*self._guard)
        self._copies: dict[tuple[int, int], int] = {}
        self._bound: dict[int, tuple[int, memoryview]] = {}
        self._arena: memoryview | None = None
        self._program = program_for(cpu, bundle, manifest, self._arena_at)
        count = max(1, len(manifest["kernels"]))  # A slice of native code ends by naming kernel 0.
        self.kernels = [partial(self._kernel, index) for index in range(count)]
        self._host_wrote = False

    @property
    def tally(self) -> Tally:
        return self._program.tally

    def sample_worst_case(self, skipping: Mapping[int, tuple[int, int]]) -> WorstCase:
        """Ask for its cycles after one frame, and run no other."""
        self._program.worst_case = WorstCase(self._cpu, skipping)
        return self._program.worst_case

    def _copy_in(self, role: int, buffer: Any) -> int:
        if isinstance(buffer, int):
            return 0
        data = bytes(shim.as_bytes(buffer))
        if (role, len(data)) not in self._copies:
            self._copies[role, len(data)] = self._cpu.reserve(len(data))
        self._cpu.write(self._copies[role, len(data)], data)
        return self._copies[role, len(data)]

    def bind(self, slot: int, buffer: Any) -> int:
        """The address of a copy of `buffer`, which is kept in step with it as the arena is."""
        if buffer is self._arena:
            return self._arena_at
        view = shim.as_bytes(buffer)
        address, before = self._bound.get(slot, (0, b""))
        if len(before) != len(view):
            address = self._cpu.reserve(len(view), writable=True)
        self._bound[slot] = (address, view)
        return address

    def _write_shared(self, arena: memoryview) -> None:
        for address, view in [(self._arena_at, arena), *self._bound.values()]:
            self._cpu.write(address, bytes(view))

    def start(self, arena: memoryview, tables: Any, *others: Any) -> int:
        self._arena = arena
        has_state = isinstance(tables, bytearray)
        addresses = [self.bind(_TABLES, tables) if has_state else self._copy_in(_TABLES, tables)]
        self._write_shared(arena)
        self._host_wrote = True
        addresses += [self._copy_in(role, buffer) for role, buffer in enumerate(others)]
        result = self._program.start(*addresses)
        self.tally.widens = self._widens
        self._copy_out(arena)
        return result

    def _copy_out(self, arena: memoryview) -> None:
        if self._cpu.read(self._guard[0], len(self._guard[1])) != self._guard[1]:
            raise Fault("a write below the arena")
        for address, view in [(self._arena_at, arena), *self._bound.values()]:
            if not view.readonly:
                view[:] = self._cpu.read(address, len(view))

    def advance(self, arena: memoryview) -> int:
        """The host's copy of the arena is brought up to date only when the host is to use it."""
        if self._host_wrote:
            self._write_shared(arena)
        action = self._program.advance()
        operand, kind = divmod(action, 1 << layout.ACTION_SHIFT)
        if kind == layout.ACTION_READ:
            self.tally.read_sizes[self._read_sizes[operand]] += 1
        self._host_wrote = kind != layout.ACTION_KERNEL
        if self._host_wrote:
            self._copy_out(arena)
        return action

    def _kernel(self, index: int, arena: memoryview) -> None:
        self._program.run_kernel(index)
