"""How microkernels write the instructions of Xtensa's MAC16 unit."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....targets.isa.xtensa_mac16 import M2, M3, SUM
from ...expansion import tree
from ...expansion.builder import Builder
from ...expansion.tree import Expression, Variable
from ..selection import Selector

LOADS_AHEAD = 2  # a loaded value is not ready for the next instruction


def inline(
    code: Builder,
    write: Callable[..., object],
    moved: Sequence[Variable] = (),
    *operands: Expression,
) -> None:
    """Calls `write` with the selector and each operand's register. It may change the `moved`."""

    def emitter(selector: Selector, registers: list[int]) -> list[int]:
        write(selector, *registers)
        return []

    code.block.append(tree.Foreign((*moved, *operands), tuple(moved), (), emitter))


def load_factor(selector: Selector, factor: int, pointer: int) -> None:
    selector.emit("load_factor", (factor, pointer), (pointer,))


def add_product(
    selector: Selector, halves: str, first: int, second: int, load: tuple[int, int] | None = None
) -> None:
    """Adds a product. `load` is a factor's register to fill afterwards, and its pointer."""
    name = f"mac_{'mm' if second in (M2, M3) else 'm'}_{halves}"
    filled, pointer = (load, load[1:]) if load else ((), ())
    selector.emit("load_" * bool(load) + name, (SUM, *filled), (*pointer, first, second, SUM))


def set_sum(code: Builder, value: Expression, name: str = "set_sum") -> None:
    inline(code, lambda selector, number: selector.emit(name, (SUM,), (number,)), (), value)


def read_sum(code: Builder, name: str = "sum") -> Variable:
    def emitter(selector: Selector, _: list[int]) -> list[int]:
        selector.emit(name, (result := selector.fresh(),), (SUM,))
        return [result]

    return code.foreign(emitter, results=1)[0]


def first_factors(code: Builder, address: Expression, *factors: int) -> Variable:
    """Fills those registers from `address` on. Returns the pointer that fused loads go on from."""

    def write(selector: Selector, pointer: int) -> None:
        for factor in factors:
            load_factor(selector, factor, pointer)

    # A load moves its pointer first.
    inline(code, write, [pointer := code.variable(address - 4)])
    return pointer
