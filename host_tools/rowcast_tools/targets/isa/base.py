"""What the selector, the allocator and the assembler need to know of an instruction set."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from .forms import Form
from .instructions import GENERAL, Instruction, RegisterClass
from .operators import COMMUTATIVE, MIRRORED, NEGATED


class TooFar(Exception):
    """No form of a branch reaches its target."""


class Isa(ABC):
    """An instruction set. The keys of `forms` are:

    - a kernel's operators, with `i` added for a constant operand, such as `+i`;
    - loads and stores by size, with `x` added for an index in a register;
    - whatever else its microkernels use.
    """

    forms: ClassVar[Mapping[str, Sequence[Form]]]
    register_names: ClassVar[Sequence[str]]
    registers: tuple[int, ...]  # the general ones that may be allocated, the most preferred first
    guards_psram: bool = False  # whether the code may run on an early ESP32
    parameters: ClassVar[tuple[int, ...]]  # where a function finds them, and puts its result
    arguments: ClassVar[tuple[int, ...]]  # where a caller puts them, and finds the result
    stack_pointer: ClassVar[int]
    branch_origin: ClassVar[int]  # a branch's distance counts from this far past its address
    hoists_constants: ClassVar[bool] = True  # a loop's constants are made once, before it
    loads_like_company: ClassVar[bool] = False  # a load straight after another is quicker
    loads_stall: ClassVar[bool] = False  # a load's result is not ready for the next instruction

    @cached_property
    def register_classes(self) -> Mapping[RegisterClass, tuple[int, ...]]:
        """The registers that may be allocated, in each class."""
        return {GENERAL: self.registers}

    def has(self, name: str) -> bool:
        return name in self.forms

    def takes(self, name: str, constant: int) -> bool:
        """Whether some form holds this constant, whatever the registers."""
        operands = {**dict.fromkeys("dabc", self.usable(name)[-1]), "i": constant, "t": 0}
        return any(form.encode(operands) is not None for form in self.forms.get(name, ()))

    def is_dear(self, constant: int) -> bool:
        """Whether making this constant again takes longer than reloading it from the stack."""
        return False

    def usable(self, name: str, kind: RegisterClass = GENERAL) -> tuple[int, ...]:
        """The registers that an instruction can reach, for its operands of that class."""
        return self.register_classes[kind]

    def is_two_address(self, name: str) -> bool:
        """Whether the result must replace the first operand."""
        return self.has(name) and all({"d", "b"} == form.operands for form in self.forms[name])

    def to_bytes(self, word: int, bits: int) -> bytes:
        return word.to_bytes(bits // 8, "little")

    def attempt(self, name: str, **operands: int) -> bytes | None:
        choices = [operands]
        if name in COMMUTATIVE:
            choices.append({**operands, "a": operands["b"], "b": operands["a"]})
        for form in self.forms[name]:
            for choice in choices:
                if (word := form.encode(choice)) is not None:
                    return self.to_bytes(word, form.bits)
        return None

    def emit(self, name: str, **operands: int) -> bytes:
        code = self.attempt(name, **operands)
        if code is None and "t" in operands:
            raise TooFar
        if code is None and operands.get("a") != operands.get("d"):
            copy = self.emit("mov", d=operands["d"], a=operands["a"])
            return copy + self.emit(name, **{**operands, "a": operands["d"]})
        if code is None:
            raise ValueError(f"{name} cannot take {operands}")
        return code

    def encode(self, instruction: Instruction, address: int, distance: int) -> bytes:
        """`distance` is from `address` to the instruction's target, if it has one."""
        name = instruction.name
        operands = dict(zip("abc", instruction.reads, strict=False))
        if instruction.constant is not None:
            operands["i"] = instruction.constant
        if name.startswith("if"):
            return self.branch(name[2:], operands, distance)
        if name in ("jump", "call"):
            return self.emit(name, t=distance - self.branch_origin)
        if name == "call_pointer":
            return self.emit(name, a=instruction.reads[-1])
        operands |= zip("de", instruction.writes, strict=False)
        if name == "const":
            return self.constant(operands["d"], operands["i"])
        return self.operate(name, operands)

    def operate(self, name: str, operands: dict[str, int]) -> bytes:
        if name == "reload" and not self.has(name):
            return self.emit("load4", **operands, a=self.stack_pointer)
        if name == "spill" and not self.has(name):
            return self.emit("store4", a=self.stack_pointer, b=operands["a"], i=operands["i"])
        return self.emit(name, **operands)

    def branch(self, test: str, operands: dict[str, int], distance: int) -> bytes:
        try:
            return self.near_branch(test, operands, distance)
        except TooFar:
            # Hop over a jump on the opposite test.
            hop = len(self.near_branch(NEGATED[test], operands, 8))
            jump = self.emit("jump", t=distance - hop - self.branch_origin)
            return self.near_branch(NEGATED[test], operands, hop + len(jump)) + jump

    def compares_with(self, test: str, constant: int) -> bool:
        return self.takes(f"if{test}i", constant)

    @abstractmethod
    def near_branch(self, test: str, operands: dict[str, int], distance: int) -> bytes: ...

    @abstractmethod
    def constant(self, register: int, value: int) -> bytes: ...

    @abstractmethod
    def frame(self, spill_bytes: int, outermost: bool) -> tuple[bytes, bytes]:
        """A function's prologue and epilogue. Only the outermost must keep C's registers."""


class CompareAndBranch(Isa):
    """For sets whose branches compare two registers, or one with zero."""

    def compares_with(self, test: str, constant: int) -> bool:
        return constant == 0 and self.has(f"if{test}0")

    def near_branch(self, test: str, operands: dict[str, int], distance: int) -> bytes:
        first, offset = operands["a"], distance - self.branch_origin
        if "b" not in operands:
            return self.emit(f"if{test}0", a=first, t=offset)
        if not self.has(f"if{test}"):
            return self.emit(f"if{MIRRORED[test]}", a=operands["b"], b=first, t=offset)
        return self.emit(f"if{test}", a=first, b=operands["b"], t=offset)
