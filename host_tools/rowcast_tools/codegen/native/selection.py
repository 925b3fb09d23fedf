"""Chooses instructions for a flat kernel, over as many virtual registers as it likes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import cast

from ...targets.isa.base import Isa
from ...targets.isa.instructions import FIRST_VIRTUAL, Instruction, RegisterClass, VirtualCode
from ...targets.isa.operators import MIRRORED
from ..expansion import tree
from ..expansion.tree import Expression, Operation, Statement, Variable

# The payload of a Foreign statement: it takes the operands' registers, and returns the results'.
Emitter = Callable[["Selector", list[int]], list[int]]

_Choice = tuple[str, tuple[int, ...], int | None]  # a name, registers to read, and a constant

LOOP_WEIGHT = 8
_SHIFTS = ("<<", ">>")


def select(function: tree.Function, isa: Isa) -> VirtualCode:
    selector = Selector(isa)
    arriving = isa.parameters[: len(function.parameters)]
    selector.emit("enter", arriving)
    for parameter, register in zip(function.parameters, arriving, strict=True):
        selector.emit("mov", (selector.register_of(parameter),), (register,))
    selector.block(function.body)
    selector.code[1 + len(arriving) : 1 + len(arriving)] = selector.hoisted.values()
    returns = function.body and isinstance(function.body[-1], tree.Return)
    selector.emit("return", (), isa.parameters[:1] if returns else ())
    return VirtualCode(_shorten_jumps(selector.code), selector.classes)


def call(name: str | None) -> Emitter:
    """Calls one of our routines. With no name, it calls the address in the last operand."""

    def emit(selector: Selector, operands: list[int]) -> list[int]:
        isa = selector.isa
        passed = isa.arguments[: len(operands)]
        for register, operand in zip(passed, operands, strict=True):
            selector.emit("mov", (register,), (operand,))
        overwritten = sum(isa.register_classes.values(), ())
        selector.emit("call" if name else "call_pointer", overwritten, passed, target=name)
        return [isa.arguments[0]]

    return emit


class Selector:
    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self.code: list[Instruction] = []
        self.classes: dict[int, RegisterClass] = {}
        self.weight = 1.0  # roughly how often the current instruction runs
        # Constants used in loops are made once. The allocator remakes those that it cannot keep.
        self.hoisted: dict[int, Instruction] = {}
        self._numbers = count(FIRST_VIRTUAL)
        self._variables: dict[Variable, int] = {}
        # Constants and offsets that are already in a register, since the last label.
        self._known: dict[_Choice, int] = {}

    def fresh(self, kind: RegisterClass | None = None) -> int:
        """A new number for a label or a register, which is a general one unless `kind` is given."""
        number = next(self._numbers)
        if kind:
            self.classes[number] = kind
        return number

    def register_of(self, variable: Variable) -> int:
        if variable not in self._variables:
            self._variables[variable] = self.fresh()
        return self._variables[variable]

    def emit(
        self,
        name: str,
        writes: tuple[int, ...] = (),
        reads: tuple[int, ...] = (),
        constant: int | None = None,
        target: int | str | None = None,
    ) -> None:
        self.code.append(Instruction(name, writes, reads, constant, target, self.weight))
        if name == "label" or any(each in writes for _, used, _ in self._known for each in used):
            self._known = {
                key: register
                for key, register in self._known.items()
                if name != "label" and not set(key[1]) & set(writes)
            }

    @contextmanager
    def until_equal(self, first: int, second: int) -> Iterator[None]:
        """Repeats what is emitted inside it until the two registers are equal."""
        top = self.fresh()
        self.emit("label", target=top)
        self.weight *= LOOP_WEIGHT
        yield
        self.emit("if!=", (), (first, second), target=top)
        self.weight /= LOOP_WEIGHT

    def block(self, statements: list[Statement]) -> None:
        for statement in statements:
            match statement:
                case tree.Assign((value,), (target,)):
                    self.value(value, self.register_of(target))
                case tree.Store((Operation() as cell, value)):
                    stored = self.value(value)
                    suffix, reads, offset = self._address(cell.name, *cell.operands)
                    self.emit(f"store{cell.name[4:]}{suffix}", (), (*reads, stored), offset)
                case tree.If((test,), _, (then, otherwise)):
                    self._choice(test, then, otherwise)
                case tree.While((test,), _, (body,)):
                    self._loop(test, body, isinstance(statement, tree.DoWhile))
                case tree.Return((value,)):
                    self.emit("mov", self.isa.parameters[:1], (self.value(value),))
                case tree.Foreign(operands, targets, _, payload):
                    results = cast(Emitter, payload)(self, list(map(self.value, operands)))
                    for target, result in zip(targets, results, strict=False):
                        self.emit("mov", (self.register_of(target),), (result,))

    def _choice(self, test: Expression, then: list[Statement], other: list[Statement]) -> None:
        if not then:
            test, then, other = tree.negate(test), other, then
        skip, end = self.fresh(), self.fresh()
        self._branch(tree.negate(test), skip)
        self.weight *= 0.7
        self.block(then)
        if other:
            self.emit("jump", target=end)
        self.emit("label", target=skip)
        self.block(other)
        self.weight /= 0.7
        self.emit("label", target=end)

    def _loop(self, test: Expression, body: list[Statement], runs_once: bool) -> None:
        top, end = self.fresh(), self.fresh()
        if not runs_once:
            self._branch(tree.negate(test), end)
        self.weight *= LOOP_WEIGHT
        self.emit("label", target=top)
        self.block(body)
        self._branch(test, top)
        self.weight /= LOOP_WEIGHT
        self.emit("label", target=end)

    def _branch(self, test: Expression, target: int) -> None:
        match test:
            case int():
                if test:
                    self.emit("jump", target=target)
            case Operation("or", tests):
                for each in tests:
                    self._branch(each, target)
            case Operation("and", (*guards, last)):
                failed = self.fresh()
                for each in guards:
                    self._branch(tree.negate(each), failed)
                self._branch(last, target)
                self.emit("label", target=failed)
            case Operation(
                "!=" | "==" as name,
                (Operation("&", (value, -0x80000000)) | Operation(">>", (value, 31)), 0),
            ):
                self._branch(Operation("<" if name == "!=" else ">=", (value, 0)), target)
            case Operation(name, (int() as left, Variable() | Operation() as right)):
                self._branch(Operation(MIRRORED[name], (right, left)), target)
            case Operation(name, (left, int(right))) if self.isa.compares_with(name, right):
                self.emit(f"if{name}", (), (self.value(left),), right, target)
            case Operation(name, operands):
                self.emit(f"if{name}", (), tuple(map(self.value, operands)), None, target)

    def value(self, value: Expression, into: int | None = None) -> int:
        """Emits code for `value`, and returns its register, which is `into` if that is given."""
        if isinstance(value, Variable):
            if into is not None:
                self.emit("mov", (into,), (self.register_of(value),))
            return self.register_of(value) if into is None else into
        name, reads, constant = (
            ("const", (), value) if isinstance(value, int) else self._match(value)
        )
        key = (name, reads, constant)
        if (
            isinstance(value, int)
            and into is None
            and self.weight > 1
            and (self.isa.hoists_constants or self.isa.is_dear(value))
        ):
            made = self.hoisted.setdefault(value, Instruction(name, (self.fresh(),), (), value))
            return made.writes[0]
        if into is None and key in self._known:
            return self._known[key]
        result = self.fresh() if into is None else into
        spare = (self.fresh(),) if name == "long_product" else ()
        self.emit(name, (result, *spare), reads, constant)
        if into is None and name in ("const", "+i", "+"):
            self._known[key] = result
        return result

    def _using(self, name: str, *operands: Expression, constant: int | None = None) -> _Choice:
        return name, tuple(map(self.value, operands)), constant

    def _match(self, value: Operation) -> _Choice:
        """Emits all but the last instruction for `value`, and returns that last one."""
        isa, using = self.isa, self._using
        match value:
            case Operation("load1s", operands) if not isa.has("load1s"):
                return using("extend", Operation("load1", operands))
            case Operation(name, (base, index)) if name.startswith("load"):
                suffix, reads, offset = self._address(name, base, index)
                return name + suffix, reads, offset
            case Operation(">>", (Operation("<<", (whole, 16)), 16)) if isa.has("extend_half"):
                return using("extend_half", whole)
            case Operation("held", (int(constant),)):
                return using("const", constant=constant)
            case Operation("high", operands) if not isa.has("high"):
                return using("long_product", *operands)
            case Operation("*", (left, _)) if (places := _left_shift(value)) is not None:
                return using("<<i", left, constant=places)
            case Operation("-", (0, right)):
                return using("negate", right)
            case Operation("^", (left, -1)) if isa.has("invert"):
                return using("invert", left)
            case Operation(name, (left, int(constant))) if isa.takes(f"{name}i", constant):
                return using(f"{name}i", left, constant=constant)
            case Operation("&", (left, int(mask))) if (
                mask > 0 and not mask & mask + 1 and isa.has(field := f"field{mask.bit_length()}")
            ):
                match left:
                    case Operation(">>", (whole, int(shift))) if mask << shift < 1 << 32:
                        return using(field, whole, constant=shift)
                return using(field, left, constant=0)
            case Operation("&", (left, int(mask))) if mask > 255 and not mask & mask + 1:
                if isa.has(">>>i"):
                    spare_bits = 32 - mask.bit_length()
                    match left:
                        case Operation(">>", (whole, int(shift))) if shift <= spare_bits:
                            return using(">>>i", whole << spare_bits - shift, constant=spare_bits)
                    return using(">>>i", left << spare_bits, constant=spare_bits)
        return self._fuse(value) or using(value.name, *value.operands)

    def _fuse(self, value: Operation) -> _Choice | None:
        """Looks for one instruction that does the work of two operators."""
        isa, using = self.isa, self._using
        orders = {"+": (1, -1), "|": (1, -1), "-": (1,)}.get(value.name, ())
        for first, second in (value.operands[::order] for order in orders):
            if not isinstance(second, Operation):
                continue
            if value.name == "+" and isa.has(f"{second.name}+"):
                return using(f"{second.name}+", *second.operands, first)
            if value.name == "+" and isa.has(scaled := f"+<<{_left_shift(second)}"):
                return using(scaled, second.operands[0], first)
            if second.name in _SHIFTS and isa.has(value.name + second.name):
                shifted, amount = second.operands
                if isinstance(amount, int):
                    return using(value.name + second.name, first, shifted, constant=amount)
        return None

    def _address(self, name: str, base: Expression, index: Expression) -> _Choice:
        """How a load, or the store like it, reaches its cell: a suffix, registers and an offset."""
        isa, size = self.isa, int(name[4])
        index, steps = tree.split_offset(index)
        address, offset = tree.split_offset(base + (index * size + steps * size))
        indexed = isa.has(f"{name}x")
        if isinstance(address, Operation) and address.name == "+" and indexed:
            first, second = address.operands
            if not offset or not isa.takes(name, offset):
                return "x", (self.value(first), self.value(second + offset)), None
        if isa.takes(name, offset):
            return "", (self.value(address),), offset
        if indexed:
            return "x", (self.value(address), self.value(offset)), None
        near = offset & 255 if isa.takes(name, offset & 255) else 0
        return "", (self.value(address + (offset - near)),), near


def _left_shift(value: Operation) -> int | None:
    """The constant number of places by which the operation shifts its first operand left."""
    match value:
        case Operation("<<", (_, int(places))):
            return places
        case Operation("*", (_, int(factor))) if factor > 0 and not factor & factor - 1:
            return factor.bit_length() - 1
    return None


def _shorten_jumps(code: list[Instruction]) -> list[Instruction]:
    """Sends each branch to where it ends up, and drops jumps and labels that do nothing."""
    following: dict[object, Instruction] = {}
    upcoming = code[-1]
    for instruction in reversed(code):
        if instruction.name == "label":
            following[instruction.target] = upcoming
        else:
            upcoming = instruction
    for instruction in code:
        while instruction.name != "label" and isinstance(instruction.target, int):
            landing = following[instruction.target]
            if landing.name != "jump" or landing.target == instruction.target:
                break
            instruction.target = landing.target
    used = {each.target for each in code if each.name != "label"}
    kept: list[Instruction] = []
    for instruction in code:
        if instruction.name == "label":
            if instruction.target not in used:
                continue
            if kept[-1].name == "jump" and kept[-1].target == instruction.target:
                kept.pop()
        elif kept and kept[-1].name == "jump":
            continue
        kept.append(instruction)
    return kept
