"""Writes a flat kernel as the viper source that mpy-cross compiles best.

Viper keeps only its first two variables in registers, and spills whenever the right operand of
an operator needs work of its own. So the busiest values share those two variables, and the
deeper operand goes on the left.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import count

from ...targets.isa.operators import COMMUTATIVE
from ..expansion import tree
from ..expansion.cleanup import find_clashes, merge_variables
from ..expansion.tree import Expression, Operation, Statement, Variable

_REGISTERS = 2
_LOOP_WEIGHT = 6
_SMALL_INT = 1 << 30


def viper_module(function: tree.Function) -> str:
    """A module whose `run` takes buffers where `function` takes addresses."""
    function = merge_variables(function, _earlier_values)
    # Copying the arguments frees their registers.
    arguments = tuple(Variable("argument") for _ in function.parameters)
    copies = [tree.Assign((a,), (p,)) for a, p in zip(arguments, function.parameters, strict=True)]
    body = [*copies, *function.body]
    writer = _Writer(_assign_slots(tree.Function(arguments, body)), len(arguments))
    names = ", ".join(f"v{slot}: ptr8" for slot in range(len(arguments)))
    returns = " -> int" if isinstance(body[-1], tree.Return) else ""
    # Viper numbers its variables in order of first mention.
    mentions = [f"    v{slot} = 0" for slot in range(len(arguments), _REGISTERS)]
    header = ["@micropython.viper", f"def run({names}){returns}:", *mentions]
    return "\n".join([*header, *writer.block(body, "    "), ""])


def _earlier_values(statement: Statement) -> Iterator[Variable]:
    """The operands with the target's name. Merged, a running sum needs only one register."""
    name = statement.targets[0].name
    return (each for each in tree.variables(statement.operands) if each.name == name)


def _assign_slots(function: tree.Function) -> dict[Variable, int]:
    """Variables that are never live together share a slot. The most used choose first."""
    clashes = find_clashes(function.body)
    heat: Counter[Variable] = Counter()
    for statement, depth in tree.walk(function.body):
        for variable in tree.variables((*statement.targets, *statement.operands)):
            heat[variable] += _LOOP_WEIGHT**depth
    slots = {parameter: slot for slot, parameter in enumerate(function.parameters)}
    for variable, _ in heat.most_common():
        taken = {slots.get(other) for other in clashes[variable]}
        slots.setdefault(variable, next(slot for slot in count() if slot not in taken))
    return slots


class _Writer:
    """The slots that came as arguments keep their pointer type. Casts cost nothing."""

    def __init__(self, slots: dict[Variable, int], pointers: int) -> None:
        self._slots = slots
        self._pointers = pointers

    def block(self, block: list[Statement], indent: str) -> Iterator[str]:
        lines = [line for statement in block for line in self._statement(statement)]
        return (indent + line for line in lines or ["pass"])

    def _statement(self, statement: Statement) -> Iterator[str]:
        first = statement.operands[0]
        match statement:
            case tree.Assign(targets=(target,)):
                slot, value = self._slots[target], self._value(first)
                if value != self._value(target):
                    yield (
                        f"v{slot} = ptr8({value})"
                        if slot < self._pointers
                        else f"v{slot} = {value}"
                    )
            case tree.Store():
                yield f"{self._value(first)} = {self._value(statement.operands[1])}"
            case tree.Return():
                yield f"return {self._value(first)}"
            case _:
                yield f"{'if' if isinstance(statement, tree.If) else 'while'} {self._test(first)}:"
                yield from self.block(statement.blocks[0], "    ")
                if any(statement.blocks[1:]):
                    yield "else:"
                    yield from self.block(statement.blocks[1], "    ")

    def _test(self, test: Expression) -> str:
        """Viper builds a bool for each comparison, so testing an int is quicker."""
        match test:
            case Operation("and" | "or" as name, tests):
                return "(" + f" {name} ".join(map(self._test, tests)) + ")"
            case Operation("!=", (left, right)):
                return self._value(tree.binary("-", left, right))
            case Operation("<", (left, 0)):
                return self._value(tree.binary(">>", left, 31))
            case Operation("==", _) | Operation(">=", (_, 0)):
                return f"not {self._test(tree.negate(test))}"
        return self._value(test)

    def _effort(self, value: Expression) -> int:
        if isinstance(value, Operation):
            return 2 + (value.name not in tree.LOADS) + sum(map(self._effort, value.operands))
        return int(isinstance(value, Variable) and self._slots[value] >= _REGISTERS)

    def _value(self, value: Expression) -> str:
        match value:
            case int() if not -_SMALL_INT <= value < _SMALL_INT:
                # A larger literal would be an object. The cast stops mpy-cross from folding it.
                return f"(int({value >> 16}) << 16 | {value & 0xFFFF})"
            case int():
                return str(int(value))
            case Variable():
                slot = self._slots[value]
                return f"int(v{slot})" if slot < self._pointers else f"v{slot}"
            case Operation(name, (base, index)) if name in tree.LOADS:
                return f"ptr{8 * tree.LOADS[name]}({self._value(base)})[{self._value(index)}]"
            case Operation("+", (left, int(offset))) if offset < 0:
                return f"({self._value(left)} - {self._value(-offset)})"
        operands = value.operands
        if value.name in COMMUTATIVE:
            operands = tuple(sorted(operands, key=self._effort, reverse=True))
        return "(" + f" {value.name} ".join(map(self._value, operands)) + ")"
