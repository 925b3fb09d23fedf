"""Thumb and RV32 cores under unicorn, with a count of their cycles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from ..targets.cores import CORES
from ..targets.isa.operators import wrap
from ..targets.timings import TIMINGS, Cost
from .core import Core, Fault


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
_TRANSLATION_BYTES = 32 << 20  # by default, each core reserves a gigabyte
_ARM_MODELS = {
    "cortex-m0plus": arm.UC_CPU_ARM_CORTEX_M0,
    "cortex-m3": arm.UC_CPU_ARM_CORTEX_M3,
    "cortex-m4": arm.UC_CPU_ARM_CORTEX_M4,
    "cortex-m7": arm.UC_CPU_ARM_CORTEX_M7,
    "cortex-m33": arm.UC_CPU_ARM_CORTEX_M33,
}


@dataclass(slots=True)
class _Block:
    """A run of instructions that ends in a branch."""

    end: int
    costs: list[Cost]
    # By address: each block that has come next, with its cycles and its count of instructions.
    edges: dict[int, tuple[_Block, int, int]] = field(default_factory=dict)


class UnicornCore(Core):
    def __init__(self, name: str, count_cycles: bool, check_alignment: bool) -> None:
        super().__init__()
        if name in _ARM_MODELS:
            self._convention = _ARM
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, _ARM_MODELS[name])
        else:
            self._convention = _RISCV
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        self._cpu.ctl_set_tcg_buffer_size(_TRANSLATION_BYTES)
        self.code_bit = self._convention.code_bit
        self.identity = self._convention.return_instruction
        self._timings = TIMINGS[CORES[name].timings or ""]
        self._disassembler = self._timings.disassembler()
        self._blocks: dict[int, _Block] = {}
        self._outside = self._latest = _Block(0, [])
        if count_cycles:
            self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._count)
        # Unicorn's Cortex-M0 faults by itself, and the other Arm cores allow such accesses.
        if check_alignment and name == "rv32imc":
            accesses = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
            self._cpu.hook_add(accesses, self._check_access)

    def map(self, address: int, size: int, writable: bool, executable: bool) -> None:
        rights = writable * unicorn.UC_PROT_WRITE | executable * unicorn.UC_PROT_EXEC
        self._cpu.mem_map(address, size, unicorn.UC_PROT_READ | rights)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._cpu.mem_read(address, size))

    def write(self, address: int, data: bytes) -> None:
        self._cpu.mem_write(address, data)

    def watch(self, address: int, function: Callable[[], None]) -> None:
        self._cpu.hook_add(unicorn.UC_HOOK_CODE, lambda *_: function(), begin=address, end=address)

    def intercept(self, address: int, function: Callable[[int, int], int]) -> None:
        first, second = self._convention.arguments[:2]

        def serve(cpu: Any, *_: object) -> None:
            result = function(wrap(cpu.reg_read(first)), wrap(cpu.reg_read(second)))
            cpu.reg_write(first, result & 0xFFFFFFFF)

        self._cpu.hook_add(unicorn.UC_HOOK_CODE, serve, begin=address & ~1, end=address & ~1)

    def call(self, address: int, arguments: tuple[int, ...], stack: int, exit: int) -> int:
        cpu, convention = self._cpu, self._convention
        for register, value in zip(convention.arguments, arguments, strict=False):
            cpu.reg_write(register, value & 0xFFFFFFFF)
        cpu.reg_write(convention.stack, stack)
        cpu.reg_write(convention.link, exit)
        self._latest = self._outside
        try:
            cpu.emu_start(address, exit & ~1)
        except unicorn.UcError as error:
            raise Fault(f"{error} near {cpu.reg_read(convention.counter):#x}") from None
        return wrap(cpu.reg_read(convention.arguments[0]))

    @staticmethod
    def _check_access(_cpu: Any, _kind: int, address: int, size: int, *_: object) -> None:
        if address % size:
            raise Fault(f"unaligned {size}-byte access at {address:#x}")

    def _count(self, _cpu: Any, address: int, size: int, _data: object) -> None:
        """This runs a million times in a frame, so it only follows an edge that has its price."""
        try:
            self._latest, cycles, instructions = self._latest.edges[address]
        except KeyError:
            edges = self._latest.edges
            self._latest, cycles, instructions = edges[address] = self._edge(address, size)
        if address in self.on_block:
            self.on_block[address]()
        self.cycles += cycles
        self.instructions += instructions

    def _edge(self, address: int, size: int) -> tuple[_Block, int, int]:
        """A taken branch's penalty is charged to the block that it lands in."""
        timings = self._timings
        if address not in self._blocks:
            listing = list(self._disassembler.disasm_lite(self.read(address, size), address))
            if sum(length for _, length, _, _ in listing) != size:
                raise Fault(f"an unknown instruction near {address:#x}")
            costs = [timings.cost(name, text) for _, _, name, text in listing]
            self._blocks[address] = _Block(address + size, costs)
        block, before = self._blocks[address], self._latest
        costs = block.costs
        cycles = sum(cost.cycles for cost in costs) + sum(map(timings.pairing, costs, costs[1:]))
        if before.costs:
            last = before.costs[-1]
            taken = last.always_branches or before.end != address
            cycles += timings.taken_branch if taken else timings.pairing(last, costs[0])
        return block, cycles, len(costs)
