"""The machine-level IR: instructions over registers that are virtual until allocation."""

from __future__ import annotations

from dataclasses import dataclass

FIRST_VIRTUAL = 32


@dataclass(eq=False)
class Instruction:
    """`name` is a key of an instruction set's table, or one that all sets share:

    - `label`, `jump`, `if<condition>`: `target` is a label's number;
    - `call`: `target` names a function; `call_pointer`: of the last register read;
    - `const`, `mov`, `enter`, `return`; `spill` and `reload`, whose constant is a stack offset.
    """

    name: str
    writes: tuple[int, ...] = ()
    reads: tuple[int, ...] = ()
    constant: int | None = None
    target: int | str | None = None
    weight: float = 1  # roughly how often it runs

    @property
    def is_load(self) -> bool:
        return self.name.startswith(("load", "reload"))

    @property
    def is_store(self) -> bool:
        return self.name.startswith(("store", "spill"))

    @property
    def is_control(self) -> bool:
        return self.target is not None or self.name in ("call_pointer", "enter", "return")
