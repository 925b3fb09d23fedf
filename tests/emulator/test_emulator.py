"""The emulator faults where a board would, and counts cycles by the published timings."""

import pytest

from rowcast_tools.emulator.processor import Fault, Processor

# Each loads from, or stores to, the address in its first argument, and returns.
LOAD_WORD = {"cortex-m0plus": "0068 7047", "rv32imc": "0841 8280"}
STORE_WORD = {"cortex-m0plus": "0060 7047", "rv32imc": "08c1 8280"}


def processor(core):
    return Processor(core, 0x2000_0000, count_cycles=True, check_alignment=True)


@pytest.mark.parametrize("core", LOAD_WORD)
def test_stray_accesses_fault(core):
    cpu = processor(core)
    load, store = (cpu.load_code(bytes.fromhex(code[core])) for code in (LOAD_WORD, STORE_WORD))
    data = cpu.load(bytes([1, 2, 0, 0, 0, 0, 0, 0]))
    assert cpu.call(load, data) == 0x201
    for function, address in [(load, data + 2), (load, data + 8), (store, data)]:
        with pytest.raises(Fault):
            cpu.call(function, address)


@pytest.mark.parametrize(
    ("core", "code", "cycles"),
    [
        # ldr, ldr, subs, bne: ten rounds with nine taken branches; then bx lr.
        ("cortex-m0plus", "0a68 0b68 0138 fbd1 7047", 10 * (2 + 2 + 1 + 1) + 9 * 1 + 1),
        ("cortex-m4", "0a68 0b68 0138 fbd1 7047", 10 * (2 + 1 + 1 + 1) + 9 * 2 + 1),
        # lw, add of what was just loaded, addi, bnez; then ret.
        ("rv32imc", "9041 b296 7d15 6dfd 8280", 10 * (1 + 2 + 1 + 1) + 9 * 1 + 1),
    ],
)
def test_a_loop_costs_its_published_cycles(core, code, cycles):
    cpu = processor(core)
    cpu.call(cpu.load_code(bytes.fromhex(code)), 10, cpu.load(bytes(4)))
    assert (cpu.core.cycles, cpu.core.instructions) == (cycles, 41)
