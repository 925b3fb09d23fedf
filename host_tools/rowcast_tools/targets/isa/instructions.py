"""Machine instructions before encoding. Their registers are virtual until they are allocated."""

from __future__ import annotations

from dataclasses import dataclass

# The real registers of every class have different numbers, all below this one.
FIRST_VIRTUAL = 64


@dataclass(frozen=True, eq=False)
class RegisterClass:
    """Registers that can stand in for each other. A value never changes its class."""

    name: str
    size: int  # in bytes; a value on the stack is aligned to it too


GENERAL = RegisterClass("general", 4)  # for numbers and addresses


@dataclass(eq=False)
class Instruction:
    """`name` is a key of an instruction set's table, or one that all sets share:

    - `label`, `jump`, `if<condition>`: `target` is a label's number;
    - `call`: `target` names a function; `call_pointer` calls the last register read;
    - `const`, `mov`, `enter`, `return`; `spill` and `reload`, whose constant is a stack offset.

    `mov`, `spill` and `reload` serve every class of register.
    """

    name: str
    writes: tuple[int, ...] = ()
    reads: tuple[int, ...] = ()
    constant: int | None = None
    target: int | str | None = None
    weight: float = 1  # roughly how often it runs
    regions: int = -1  # a mask of the memory that a load or store may reach, if that was traced

    @property
    def is_load(self) -> bool:
        return self.name.startswith(("load", "reload"))

    @property
    def is_store(self) -> bool:
        return self.name.startswith(("store", "spill"))

    @property
    def is_control(self) -> bool:
        return self.target is not None or self.name in ("call_pointer", "enter", "return")


@dataclass(frozen=True)
class VirtualCode:
    instructions: list[Instruction]
    classes: dict[int, RegisterClass]  # of each virtual register that is not GENERAL
