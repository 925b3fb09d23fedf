"""One emulated core under unicorn: its memory, calls into it, and a count of its cycles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from ..boards import CORES
from ..errors import RowcastError
from ..expansion.tree import wrap
from ..layer import aligned
from .timings import TIMINGS, Cost

PAGE = 4096
_STACK_BYTES = 2 * PAGE


class Fault(RowcastError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The emulated core faulted: {problem}. Compile the bundle again.")


@dataclass(frozen=True)
class _Convention:
    arguments: tuple[int, ...]
    stack: int
    link: int
    counter: int
    code_bit: int
    return_instruction: bytes


_ARM = _Convention(
    (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2, arm.UC_ARM_REG_R3),
    arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR, arm.UC_ARM_REG_PC, 1, bytes.fromhex("7047"),
)  # fmt: skip
_RISCV = _Convention(
    (riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A1, riscv.UC_RISCV_REG_A2, riscv.UC_RISCV_REG_A3),
    riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA, riscv.UC_RISCV_REG_PC, 0, bytes.fromhex("8280"),
)  # fmt: skip
_ARM_MODELS = {
    "cortex-m0plus": arm.UC_CPU_ARM_CORTEX_M0,
    "cortex-m3": arm.UC_CPU_ARM_CORTEX_M3,
    "cortex-m4": arm.UC_CPU_ARM_CORTEX_M4,
    "cortex-m7": arm.UC_CPU_ARM_CORTEX_M7,
    "cortex-m33": arm.UC_CPU_ARM_CORTEX_M33,
}


class Processor:
    """Every mapping has unmapped pages around it, so a stray access faults."""

    def __init__(self, core: str, ram: int, count_cycles: bool, check_alignment: bool) -> None:
        self.core = core
        if core in _ARM_MODELS:
            self._convention = _ARM
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, _ARM_MODELS[core])
        else:
            self._convention = _RISCV
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        self._next_page = ram
        self._stack_top = self.reserve(_STACK_BYTES, writable=True) + _STACK_BYTES
        self._exit = self.load_code(self._convention.return_instruction)
        self.cycles = self.instructions = 0
        self.on_block: dict[int, Callable[[], None]] = {}
        self._timings = TIMINGS[CORES[core].timings or ""]
        self._blocks: dict[tuple[int, int], list[Cost]] = {}
        self._edges: dict[tuple[int, int, int, int], tuple[int, int]] = {}
        self._previous = (0, 0)
        if count_cycles:
            self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._count)
        # Unicorn's Cortex-M0 faults by itself, and the other Arm cores allow such accesses.
        if check_alignment and core == "rv32imc":
            accesses = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
            self._cpu.hook_add(accesses, self._check_access, begin=self._next_page, end=0xFFFFFFFF)

    def reserve(self, size: int, writable: bool = False, executable: bool = False) -> int:
        """The address of that many bytes, which end within a word of an unmapped page."""
        start, span = self._next_page, aligned(max(size, 1), PAGE)
        rights = unicorn.UC_PROT_READ | writable * unicorn.UC_PROT_WRITE
        self._cpu.mem_map(start, span, rights | executable * unicorn.UC_PROT_EXEC)
        self._next_page += span + PAGE
        return start + span - aligned(size)

    def load(self, data: bytes, executable: bool = False) -> int:
        address = self.reserve(len(data), executable=executable)
        self.write(address, data)
        return address

    def load_code(self, code: bytes) -> int:
        # The translator reads a little past the last instruction.
        return self.load(code + bytes(16), executable=True) | self._convention.code_bit

    def host_function(self, function: Callable[[int, int], int] | None) -> int:
        """Code that calls `function` with two signed arguments. None returns the first."""
        address = self.load_code(self._convention.return_instruction)
        first, second = self._convention.arguments[:2]

        def serve(cpu: Any, *_: object) -> None:
            assert function
            result = function(wrap(cpu.reg_read(first)), wrap(cpu.reg_read(second)))
            cpu.reg_write(first, result & 0xFFFFFFFF)

        if function:
            self._cpu.hook_add(unicorn.UC_HOOK_CODE, serve, begin=address & ~1, end=address & ~1)
        return address

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._cpu.mem_read(address, size))

    def write(self, address: int, data: bytes) -> None:
        self._cpu.mem_write(address, data)

    def call(self, address: int, *arguments: int) -> int:
        cpu, convention = self._cpu, self._convention
        for register, value in zip(convention.arguments, arguments, strict=False):
            cpu.reg_write(register, value)
        cpu.reg_write(convention.stack, self._stack_top)
        cpu.reg_write(convention.link, self._exit)
        self._previous = (0, 0)
        try:
            cpu.emu_start(address, self._exit & ~1)
        except unicorn.UcError as error:
            raise Fault(f"{error} near {cpu.reg_read(convention.counter):#x}") from None
        return wrap(cpu.reg_read(convention.arguments[0]))

    @staticmethod
    def _check_access(_cpu: Any, _kind: int, address: int, size: int, *_: object) -> None:
        if address % size:
            raise Fault(f"unaligned {size}-byte access at {address:#x}")

    def _count(self, _cpu: Any, address: int, size: int, _data: object) -> None:
        block = (address, size)
        edge = self._previous + block
        self._previous = block
        try:
            cycles, instructions = self._edges[edge]
        except KeyError:
            cycles, instructions = self._edges[edge] = self._price(edge[:2], block)
        if address in self.on_block:
            self.on_block[address]()
        self.cycles += cycles
        self.instructions += instructions

    def _price(self, before: tuple[int, int], block: tuple[int, int]) -> tuple[int, int]:
        """A taken branch's penalty is charged to the block that it lands in."""
        timings = self._timings
        if block not in self._blocks:
            listing = list(timings.disassembler().disasm_lite(self.read(*block), block[0]))
            if sum(size for _, size, _, _ in listing) != block[1]:
                raise Fault(f"an unknown instruction near {block[0]:#x}")
            self._blocks[block] = [timings.cost(name, text) for _, _, name, text in listing]
        costs = self._blocks[block]
        cycles = sum(cost.cycles for cost in costs) + sum(map(timings.pairing, costs, costs[1:]))
        if before in self._blocks:
            last = self._blocks[before][-1]
            taken = last.always_branches or sum(before) != block[0]
            cycles += timings.taken_branch if taken else timings.pairing(last, costs[0])
        return cycles, len(costs)
