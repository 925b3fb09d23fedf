"""The allocator keeps classes of register apart, though no real core has a second one yet."""

import pytest

from rowcast_tools.codegen.native.allocation import allocate
from rowcast_tools.codegen.native.selection import Selector
from rowcast_tools.targets.isa.instructions import GENERAL, RegisterClass, VirtualCode
from rowcast_tools.targets.isa.riscv import RiscV
from rowcast_tools.targets.isa.thumb import Thumb

WIDE = RegisterClass("wide", 16)


@pytest.mark.parametrize("base", [RiscV, Thumb])
def test_values_keep_their_class_through_spills(base):
    class TwoClasses(base):
        @property
        def register_classes(self):
            return {GENERAL: self.registers, WIDE: (32, 33)}

    isa = TwoClasses()
    selector = Selector(isa)
    kinds = [WIDE if number % 7 == 3 else GENERAL for number in range(45)]
    values = [selector.fresh(kind) for kind in kinds]
    for number, value in enumerate(values):
        selector.emit("make", (value,), (), number)
    for number, value in enumerate(values):
        selector.emit("use", (), (value,), number)
    code, stack_bytes = allocate(VirtualCode(selector.code, selector.classes), isa)

    registers, stack, used = {}, [None] * stack_bytes, []
    for each in code:
        if each.name == "make":
            registers[each.writes[0]] = each.constant
        elif each.name == "mov":
            registers[each.writes[0]] = registers[each.reads[0]]
        elif each.name == "use":
            assert each.reads[0] in isa.register_classes[kinds[each.constant]]
            used.append(registers[each.reads[0]])
        else:
            (register,) = each.reads or each.writes
            size = (GENERAL if register in isa.registers else WIDE).size
            assert each.constant % size == 0 and each.constant + size <= stack_bytes
            slot = slice(each.constant, each.constant + size)
            if each.name == "spill":
                stack[slot] = [registers[register]] * size
            else:
                (registers[register],) = set(stack[slot])
    assert used == list(range(len(values)))
    assert {kinds[number] for number in stack if number is not None} == {GENERAL, WIDE}
