"""An emulated core with memory that is handed out as it is asked for."""

from __future__ import annotations

from collections.abc import Callable

from ..ir.layer import aligned
from ..targets.cores import CORES
from ..targets.isa.xtensa import Xtensa
from .core import PAGE, Core, Fault
from .unicorn_core import UnicornCore
from .xtensa_core import XtensaCore

__all__ = ["PAGE", "Fault", "Processor"]

_STACK_BYTES = 2 * PAGE


class Processor:
    """Every mapping has unmapped pages around it, so a stray access faults."""

    def __init__(self, core: str, ram: int, count_cycles: bool, check_alignment: bool) -> None:
        self.name = core
        native = CORES[core].native
        self.core: Core = (
            XtensaCore(ram, native.isa)
            if native and isinstance(native.isa, Xtensa)
            else UnicornCore(core, count_cycles, check_alignment)
        )
        self.read, self.write = self.core.read, self.core.write
        self._next_page = ram
        self._writable: list[tuple[int, int]] = []
        self._widest = max(kind.size for kind in native.isa.register_classes) if native else 4
        self._stack_top = self.reserve(_STACK_BYTES, writable=True) + _STACK_BYTES
        self._exit = self.host_function(None)

    def reserve(self, size: int, writable: bool = False, executable: bool = False) -> int:
        """The address of that many bytes, which end within one register of an unmapped page."""
        start, span = self._next_page, aligned(max(size, 1), PAGE)
        self.core.map(start, span, writable, executable)
        self._writable += [(start, span)] * writable
        self._next_page += span + PAGE
        return start + span - aligned(size, self._widest)

    def snapshot(self) -> list[tuple[int, bytes]]:
        """All that code could change, as the arguments for `write`."""
        return [(start, self.read(start, size)) for start, size in self._writable]

    def load(self, data: bytes, executable: bool = False) -> int:
        address = self.reserve(len(data), executable=executable)
        self.write(address, data)
        return address

    def load_code(self, code: bytes) -> int:
        # Unicorn's translator reads a little past the last instruction.
        return self.load(code + bytes(16), executable=True) | self.core.code_bit

    def host_function(self, function: Callable[[int, int], int] | None) -> int:
        """Makes code that calls `function` with two signed arguments, or else returns the first."""
        address = self.load_code(self.core.identity)
        if function:
            self.core.intercept(address, function)
        return address

    def call(self, address: int, *arguments: int) -> int:
        return self.core.call(address, arguments, self._stack_top, self._exit)
