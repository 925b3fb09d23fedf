"""Appends statements to a flat kernel. The inliner and the microkernels both use it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from . import tree
from .tree import Expression, Operation, Statement, Variable

Generator = TypeVar("Generator", bound=Callable[..., Any])


def generator(function: Generator) -> Generator:
    """Marks ordinary Python that writes code. A kernel calls it without its `code` argument."""
    vars(function)["generates_code"] = True
    return function


class Range(NamedTuple):
    start: Expression
    stop: Expression
    step: Expression


class Builder(ABC):
    def __init__(self, folds_offsets: bool) -> None:
        self.block: list[Statement] = []
        self.changing: set[Variable] = set()
        # Machine code can add a constant to an address for nothing; viper cannot.
        self._folds_offsets = folds_offsets

    @abstractmethod
    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Inlines a function of the subset, or runs a generator."""

    @abstractmethod
    def divide(self, dividend: Expression, divisor: Expression) -> Expression: ...

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        outer, self.block = self.block, []
        yield self.block
        self.block = outer

    def assign(self, variable: Variable, value: Expression) -> Variable:
        if tree.is_condition(value):
            choices: tuple[list[Statement], ...] = tuple(
                [tree.Assign((truth,), (variable,))] for truth in (1, 0)
            )
            self.block.append(tree.If((value,), (), choices))
        else:
            self.block.append(tree.Assign((value,), (variable,)))
        return variable

    def settle(self, value: Any, name: str = "value", lasting: bool = True) -> Any:
        """Works `value` out into a variable if need be, so that it is cheap to use again.

        If `lasting`, later statements cannot change the result either.
        """
        if isinstance(value, tuple):
            parts = [self.settle(each, name, lasting) for each in value]
            return getattr(value, "_make", tuple)(parts)  # a named tuple keeps its names
        if not isinstance(value, (Variable, Operation)):
            return value
        folds = self._folds_offsets or not lasting
        base, offset = tree.split_offset(value) if folds else (value, 0)
        if isinstance(base, Variable) and not (lasting and base in self.changing):
            return value
        return self.assign(Variable(name), base) + offset

    def variable(self, initial: Expression, name: str = "variable") -> Variable:
        """Makes a variable that may be assigned again."""
        variable = self.assign(Variable(name), initial)
        self.changing.add(variable)
        return variable

    def store(self, size: int, base: Expression, index: Expression, value: Expression) -> None:
        self.block.append(tree.Store((tree.load(size, base, index), value)))

    def foreign(self, payload: object, *operands: Expression, results: int) -> tuple[Variable, ...]:
        targets = tuple(Variable("result") for _ in range(results))
        self.block.append(tree.Foreign(operands, targets, (), payload))
        return targets

    @contextmanager
    def when(self, test: Expression) -> Iterator[None]:
        with self.nested() as body:
            yield
        test = tree.condition(test)
        if isinstance(test, int):
            self.block += body if test else []
        else:
            self.block.append(tree.If((test,), (), (body, [])))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Writes the else branch of the `when` just before, whose test must not be constant."""
        with self.nested() as body:
            yield
        self.block[-1].blocks[1].extend(body)

    @contextmanager
    def repeat(self, name: str, left: Expression, right: Expression) -> Iterator[None]:
        """Runs its body once, and then for as long as the comparison holds."""
        with self.nested() as body:
            yield
        self.block.append(tree.DoWhile((tree.binary(name, left, right),), (), (body,)))
