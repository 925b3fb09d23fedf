"""A flat kernel is one whose calls have all been inlined. These are its statements and values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from ...targets.isa.operators import COMMUTATIVE, NEGATED, wrap


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Expression], Expression]:
    return lambda self, other: binary(name, other, self) if reflected else binary(name, self, other)


class _Arithmetic:
    """Lets Python code that generates a kernel write its sums as sums."""

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __and__ = __rand__ = _operator("&")
    __or__ = __ror__ = _operator("|")
    __xor__ = __rxor__ = _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")


@dataclass(frozen=True, eq=False)
class Variable(_Arithmetic):
    name: str


@dataclass(frozen=True)
class Operation(_Arithmetic):
    """A Python operator, `load1`, `load2`, `load4` (base, index), or a back end's intrinsic."""

    name: str
    operands: tuple[Expression, ...]


Expression: TypeAlias = "int | Variable | Operation"


@dataclass(frozen=True, eq=False)
class Statement:
    """`operands` are evaluated first; `targets` are then written; `blocks` may then run."""

    operands: tuple[Expression, ...]
    targets: tuple[Variable, ...] = ()
    blocks: tuple[list[Statement], ...] = ()

    @cached_property
    def reads(self) -> frozenset[Variable]:
        return frozenset(variables(self.operands))


class Assign(Statement):
    """targets[0] = operands[0]"""


class Store(Statement):
    """operands: the load that would read the cell, and the value."""


class If(Statement):
    """operands: the condition. blocks: then, else."""


class While(Statement):
    """operands: the condition. blocks: the body."""


class DoWhile(While):
    """Its body runs once before the condition is first tested."""


class Return(Statement):
    """Always the last statement."""


@dataclass(frozen=True, eq=False)
class Foreign(Statement):
    """Something that only a back end understands, such as a microkernel of machine code."""

    payload: object = None


@dataclass(frozen=True)
class Function:
    parameters: tuple[Variable, ...]
    body: list[Statement] = field(default_factory=list)


_FOLD: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
LOADS = {"load1": 1, "load2": 2, "load4": 4}
_NEUTRAL = {"+": 0, "*": 1, "//": 1, "&": -1, "|": 0, "^": 0, "<<": 0, ">>": 0}
_ABSORBING = {"*": 0, "&": 0, "|": -1}


def split_offset(value: Expression) -> tuple[Expression, int]:
    """`value` as something plus a constant."""
    match value:
        case int():
            return 0, value
        case Operation("+", (base, int(offset))):
            return base, offset
    return value, 0


def binary(name: str, left: Expression, right: Expression) -> Expression:
    """Works out what is constant. Any constant left goes on the right, and outermost in a sum."""
    if isinstance(left, int) and isinstance(right, int):
        return wrap(int(_FOLD[name](left, right)))
    if name in COMMUTATIVE and isinstance(left, int):
        left, right = right, left
    if isinstance(right, int):
        if name == "-":
            name, right = "+", wrap(-right)
        if name == "+":
            left, offset = split_offset(left)
            right = wrap(right + offset)
        if _NEUTRAL.get(name) == right:
            return left
        if _ABSORBING.get(name) == right:
            return right
    elif name in "+-":
        (first, a), (second, b) = split_offset(left), split_offset(right)
        if name == "-" and first == second:
            return wrap(a - b)
        if (a or b) and first != 0:
            return binary("+", Operation(name, (first, second)), binary(name, a, b))
    return Operation(name, (left, right))


def load(size: int, base: Expression, index: Expression) -> Operation:
    start, offset = split_offset(base)
    if isinstance(index, int) and offset > 0 and offset % size == 0:
        base, index = start, index + offset // size
    return Operation(f"load{size}", (base, index))


def is_condition(value: Expression) -> bool:
    return isinstance(value, Operation) and (value.name in NEGATED or value.name in ("and", "or"))


def condition(value: Expression) -> Expression:
    return value if is_condition(value) else binary("!=", value, 0)


def negate(value: Expression) -> Expression:
    test = condition(value)
    if not isinstance(test, Operation):
        return int(not test)
    if test.name in NEGATED:
        return Operation(NEGATED[test.name], test.operands)
    return Operation("or" if test.name == "and" else "and", tuple(map(negate, test.operands)))


def variables(values: Iterable[Expression]) -> Iterator[Variable]:
    """Every read of a variable, repeats included."""
    for value in values:
        if isinstance(value, Variable):
            yield value
        elif isinstance(value, Operation):
            yield from variables(value.operands)


def substitute(value: Expression, find: Callable[[Variable], Expression | None]) -> Expression:
    """Replaces each variable for which `find` gives something."""
    if not isinstance(value, Operation):
        found = find(value) if isinstance(value, Variable) else None
        return value if found is None else found
    operands = tuple(substitute(operand, find) for operand in value.operands)
    if value.name in LOADS:
        return load(LOADS[value.name], *operands)
    return replace(value, operands=operands)


def walk(block: list[Statement], depth: int = 0) -> Iterator[tuple[Statement, int]]:
    """Every statement, with the number of loops that repeat it."""
    for statement in block:
        inner = depth + isinstance(statement, While)
        yield statement, inner
        for nested in statement.blocks:
            yield from walk(nested, inner)
