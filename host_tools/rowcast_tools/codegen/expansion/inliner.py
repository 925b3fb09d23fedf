"""Evaluates a kernel as far as is possible at build time, and records what is left to run."""

from __future__ import annotations

import ast
import inspect
import math
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import CodeType, MethodType
from typing import Any

from rowcast import viper

from ...errors import RowcastError
from . import tree
from .builder import Builder, Range
from .tree import Expression, Operation, Statement, Variable

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.BitAnd: "&",
    ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>", ast.Eq: "==",
    ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
_POINTERS: dict[object, int] = {viper.ptr8: 1, viper.ptr16: 2, viper.ptr32: 4}
_RESULT = "<result>"


class SubsetError(RowcastError):
    """A kernel uses Python that is outside the subset."""


class _NotStraight(Exception):
    """Stops measuring a loop body for unrolling, because it holds a branch or a loop."""


@dataclass(frozen=True)
class _Pointer:
    size: int
    address: Expression


@dataclass
class _Scope:
    """One inlined call. A name that a run-time branch or loop assigns is pinned to one variable."""

    function: Callable[..., Any]
    values: dict[str, Any] = field(default_factory=dict)
    pinned: dict[str, Variable] = field(default_factory=dict)


@cache
def _definition(code: CodeType) -> ast.FunctionDef:
    module = ast.parse(textwrap.dedent(inspect.getsource(code)))
    (definition,) = ast.increment_lineno(module, code.co_firstlineno - 1).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


@cache
def _contents(node: ast.stmt) -> tuple[list[str], bool]:
    """The names that a statement assigns, and whether it may return."""
    inner = list(ast.walk(node))
    names = [n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return list(dict.fromkeys(names)), any(isinstance(each, ast.Return) for each in inner)


_signature = cache(inspect.signature)


def _is_number(value: object) -> bool:
    return isinstance(value, (int, Variable, Operation))


def inline(
    function: Callable[..., Any], replacements: Mapping[object, Any], **fixed: Any
) -> tree.Function:
    """Flattens `function`, whose parameters are run-time ints unless `fixed` or defaulted.

    `replacements` maps a global's name to another value, or a function to the one to use in its
    place; "//" may name a function too. An unmarked function runs at build time: it may return
    expressions, or NotImplemented to leave the call as it was.
    """
    parameters = {
        name: Variable(name)
        for name, parameter in _signature(function).parameters.items()
        if name not in (*fixed, "code") and parameter.default is parameter.empty
    }
    inliner = _Inliner(replacements)
    result = inliner.call(function, **parameters, **fixed)
    if result is not None:
        inliner.block.append(tree.Return((result,)))
    return tree.Function(tuple(parameters.values()), inliner.block)


class _Inliner(Builder):
    def __init__(self, replacements: Mapping[object, Any]) -> None:
        super().__init__(folds_offsets=bool(replacements.get("NATIVE")))
        self.replacements = replacements
        self.scope: _Scope
        self.trials = 0

    def error(self, node: ast.AST, problem: str) -> SubsetError:
        place = f"{self.scope.function.__code__.co_filename}, line {getattr(node, 'lineno', '?')}"
        source = ast.unparse(node).splitlines()[0]
        return SubsetError(f"{place}: `{source}` {problem}. Keep to the subset in rowcast.viper.")

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        owner = [function.__self__] if isinstance(function, MethodType) else []
        function = function.__func__ if owner else function
        replacement = self.replacements.get(function, function)
        if not getattr(replacement, "is_viper", False):
            if getattr(replacement, "generates_code", False):
                arguments = self.settle(arguments, lasting=False)
                result = replacement(*owner, self, *arguments, **keywords)
            else:
                result = replacement(*owner, *arguments, **keywords)
            if result is not NotImplemented:
                return result
            replacement = function
        bound = _signature(replacement).bind(*owner, *arguments, **keywords)
        bound.apply_defaults()
        # A callee can change its caller's variables only through a list of registers.
        lasting = any(isinstance(value, list) for value in bound.arguments.values())
        values = {name: self.settle(each, name, lasting) for name, each in bound.arguments.items()}
        caller = getattr(self, "scope", None)
        self.scope = scope = _Scope(replacement, values)
        self.run(_definition(replacement.__code__).body)
        self.scope = caller or scope
        return scope.values.get(_RESULT)

    def run(self, statements: list[ast.stmt]) -> None:
        for index, node in enumerate(statements):
            match node:
                case ast.If():
                    test = tree.condition(self.number(node.test))
                    # What follows a possible return belongs inside each branch.
                    rest = statements[index + 1 :] if _contents(node)[1] else []
                    if isinstance(test, int):
                        self.run((node.body if test else node.orelse) + rest)
                    else:
                        self.branch(node, test, node.body + rest, node.orelse + rest)
                    if rest:
                        return
                case ast.Return(value):
                    self.scope.values[_RESULT] = value and self.evaluate(value)
                    return
                case ast.While() | ast.For() if node.orelse or _contents(node)[1]:
                    raise self.error(node, "cannot hold a return or have an else")
                case ast.While():
                    self.loop_while(node)
                case ast.For():
                    self.loop_over(node)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self.bind(target, self.evaluate(value))
                case ast.AugAssign(target, operator, value):
                    self.bind(target, self.operate(node, operator, target, value))
                case ast.Expr(ast.Constant()) | ast.Pass():
                    pass
                case ast.Expr(ast.Call() as value):
                    self.evaluate(value)
                case _:
                    raise self.error(node, "is not a supported statement")

    def bind(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name("_"):
                pass
            case ast.Name(name) if name in self.scope.pinned and _is_number(value):
                self.scope.values[name] = self.assign(self.scope.pinned[name], value)
            case ast.Name(name):
                self.scope.values[name] = self.settle(value, name)
            case ast.Tuple(targets) if isinstance(value, tuple) and len(value) == len(targets):
                for each, part in zip(targets, self.settle(tuple(value), "part"), strict=True):
                    self.bind(each, part)
            case ast.Subscript() if _is_number(value):
                cell = self.evaluate(target)
                if isinstance(cell, Variable):
                    self.assign(cell, value)
                else:
                    stored = self.settle(value, "flag") if tree.is_condition(value) else value
                    self.block.append(tree.Store((cell, stored)))
            case _:
                raise self.error(target, "cannot be assigned that value")

    @contextmanager
    def pinning(self, names: list[str]) -> Iterator[None]:
        if self.trials:
            raise _NotStraight
        scope = self.scope
        fresh = [n for n in names if n not in scope.pinned and _is_number(scope.values.get(n))]
        for name in fresh:
            variable = self.assign(Variable(name), scope.values[name])
            scope.values[name] = scope.pinned[name] = variable
            self.changing.add(variable)
        yield
        for name in fresh:
            self.changing.remove(scope.pinned.pop(name))

    def branch(self, node: ast.If, test: Expression, *bodies: list[ast.stmt]) -> None:
        scope = self.scope
        with self.pinning(_contents(node)[0]):
            before, blocks, outcomes = scope.values, [], []
            for body in bodies:
                scope.values = dict(before)
                with self.nested() as block:
                    self.run(body)
                blocks.append(block)
                outcomes.append(scope.values)
            scope.values = {}
            for name, value in outcomes[0].items():
                other = outcomes[1].get(name)
                if value is other:
                    scope.values[name] = value
                elif _is_number(value) and _is_number(other):
                    scope.values[name] = self.merge(name, blocks, [value, other])
                elif name == _RESULT:
                    raise self.error(node, "must return an int from both branches, or neither")
            self.block.append(tree.If((test,), (), tuple(blocks)))

    def merge(self, name: str, blocks: list[list[Statement]], values: list[Any]) -> Variable:
        merged, outer = Variable(name), self.block
        for self.block, value in zip(blocks, values, strict=True):
            self.assign(merged, value)
        self.block = outer
        return merged

    @contextmanager
    def loop_body(self, node: ast.stmt) -> Iterator[list[Statement]]:
        with self.pinning(_contents(node)[0]):
            before = dict(self.scope.values)
            with self.nested() as block:
                yield block
            self.scope.values = before

    @contextmanager
    def deferring(self, names: list[str]) -> Iterator[None]:
        """Updates pinned variables once, at the end, so that steps in between become offsets."""
        scope = self.scope
        held = {name: scope.pinned.pop(name) for name in names if name in scope.pinned}
        self.changing.difference_update(held.values())
        yield
        finals = [self.assign(Variable(name), scope.values[name]) for name in held]
        for (name, variable), final in zip(held.items(), finals, strict=True):
            scope.values[name] = scope.pinned[name] = self.assign(variable, final)
            self.changing.add(variable)

    def loop_while(self, node: ast.While) -> None:
        with self.loop_body(node) as body:
            test = tree.condition(self.pure(node.test))
            self.run(node.body)
        self.block.append(tree.While((test,), (), (body,)))

    def loop_over(self, node: ast.For) -> None:
        """A loop's variable may not be in use before the loop, and is forgotten after it."""
        if not isinstance(node.target, ast.Name):
            raise self.error(node.target, "must be one name")
        name, scope = node.target.id, self.scope
        if name in scope.values:
            raise self.error(node.target, "is already in use; give the loop a name of its own")
        self.iterate(node, name)
        scope.values.pop(name, None)

    def iterate(self, node: ast.For, name: str) -> None:
        items = self.evaluate(node.iter)
        if isinstance(items, Range):
            length = tree.binary("-", items.stop, items.start)
            known = isinstance(length, int) and isinstance(items.step, int)
            rounds = tree.binary("//", length, items.step) if known else None
            if not isinstance(rounds, int):
                return self.count(node, name, items, tree.While, 1)
            copies = self.copies(node, items, rounds)
            if copies < rounds:
                return self.count(node, name, items, tree.DoWhile, copies)
            items = self.settle(tuple(items.start + items.step * i for i in range(rounds)), name)
        if not isinstance(items, (tuple, list)):
            raise self.error(node.iter, "is not a range, nor a tuple known at build time")
        for item in items:
            self.bind(node.target, item)
            self.run(node.body)

    def copies(self, node: ast.For, steps: Range, rounds: int) -> int:
        """How many rounds of a counted loop to write out. Only short, straight bodies gain."""
        limit = self.replacements.get("UNROLLED_STATEMENTS", 0)
        if rounds <= 1 or not limit:
            return 1
        # Known values of the counter may settle every branch.
        if isinstance(steps.start, int) and rounds <= 8:
            values = [steps.start + steps.step * index for index in range(rounds)]
            if self.straight_length(node, values) <= 2 * limit:
                return rounds
        most = max(1, int(limit // max(1, self.straight_length(node, [Variable("trial")]))))
        return rounds if rounds <= most else max(n for n in range(1, most + 1) if rounds % n == 0)

    def straight_length(self, node: ast.For, counters: list[Expression]) -> float:
        """The statements that those rounds would take; infinite if any branches or loops."""
        scope, block, values, pinned = self.scope, self.block, self.scope.values, self.scope.pinned
        trial: list[Statement] = []
        scope.values, scope.pinned, self.block = dict(values), dict(pinned), trial
        self.trials += 1
        try:
            for counter in counters:
                self.bind(node.target, counter)
                self.run(node.body)
        except _NotStraight:
            return math.inf
        finally:
            self.trials -= 1
            self.scope, self.block, scope.values, scope.pinned = scope, block, values, pinned
        return math.inf if any(statement.blocks for statement in trial) else len(trial)

    def count(
        self, node: ast.For, name: str, steps: Range, kind: type[tree.While], copies: int
    ) -> None:
        if name == "_" and steps.start == 0 and steps.step == 1:
            steps = Range(steps.stop, 0, -1)
        stop, step = self.settle((steps.stop, steps.step), "stop")
        if isinstance(stop, Operation):
            stop = self.assign(Variable("stop"), stop)
        counter = self.assign(Variable(name), steps.start)
        with self.loop_body(node) as body, self.deferring(_contents(node)[0] if copies > 1 else []):
            for copy in range(copies):
                # The counter changes only after the body, so the body may alias it freely.
                self.bind(node.target, counter + step * copy)
                self.run(node.body)
            following = counter + step * copies
        body.append(tree.Assign((following,), (counter,)))
        self.block.append(kind((Operation("!=", (counter, stop)),), (), (body,)))

    def number(self, node: ast.expr) -> Expression:
        value = self.evaluate(node)
        if not isinstance(value, (int, Variable, Operation)):
            raise self.error(node, "is not an int")
        return value

    def pure(self, node: ast.expr) -> Expression:
        with self.nested() as needed:
            value = self.number(node)
        if needed:
            raise self.error(node, "needs statements of its own; assign it to a name first")
        return value

    def operate(self, node: ast.AST, operator: ast.AST, *sides: ast.expr) -> Expression:
        if type(operator) not in _OPERATORS:
            raise self.error(node, "uses an unsupported operator")
        left, right = (self.number(side) for side in sides)
        if tree.is_condition(left) or tree.is_condition(right):
            left, right = self.settle((left, right), "flag")
        name = _OPERATORS[type(operator)]
        return self.divide(left, right) if name == "//" else tree.binary(name, left, right)

    def divide(self, dividend: Expression, divisor: Expression) -> Expression:
        quotient = tree.binary("//", dividend, divisor)
        if "//" in self.replacements and quotient == Operation("//", (dividend, divisor)):
            quotient = self.call(self.replacements["//"], dividend, divisor)
        return quotient

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | None):
                return node.value
            case ast.Name(name):
                return self.look_up(node, name)
            case ast.Attribute(owner, name):
                return getattr(self.evaluate(owner), name)
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return self.operate(node, operator, left, right)
            case ast.UnaryOp(ast.USub(), operand):
                return tree.binary("-", 0, self.number(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return tree.negate(self.number(operand))
            case ast.BoolOp(operator, operands):
                return self.logic(isinstance(operator, ast.Or), operands)
            case ast.IfExp():
                return self.choose(node)
            case ast.Subscript(owner, index):
                container, position = self.evaluate(owner), self.number(index)
                if isinstance(container, _Pointer):
                    return tree.load(container.size, container.address, position)
                if isinstance(container, (tuple, list)) and isinstance(position, int):
                    return container[position]
                raise self.error(node, "needs a pointer, or an index known at build time")
            case ast.Call(callee, arguments, []):
                return self.apply(node, self.evaluate(callee), list(map(self.evaluate, arguments)))
        raise self.error(node, "is not a supported expression")

    def look_up(self, node: ast.expr, name: str) -> Any:
        builtins = {"range": range, "len": len}
        for names in (self.scope.values, builtins, self.replacements):
            if name in names:
                return names[name]
        if name not in self.scope.function.__globals__:
            raise self.error(node, "is not defined on every path that reaches it")
        return self.scope.function.__globals__[name]

    def logic(self, any_true: bool, operands: list[ast.expr]) -> Expression:
        tests: list[Expression] = []
        for operand in operands:
            test = tree.condition(self.pure(operand) if tests else self.number(operand))
            if not isinstance(test, int):
                tests.append(test)
            elif bool(test) == any_true:
                return test
        if len(tests) > 1:
            return Operation("or" if any_true else "and", tuple(tests))
        return tests[0] if tests else int(not any_true)

    def choose(self, node: ast.IfExp) -> Any:
        test = tree.condition(self.number(node.test))
        if isinstance(test, int):
            return self.evaluate(node.body if test else node.orelse)
        blocks, values = [], []
        for side in (node.body, node.orelse):
            with self.nested() as block:
                values.append(self.number(side))
            blocks.append(block)
        self.block.append(tree.If((test,), (), tuple(blocks)))
        return self.merge("choice", blocks, values)

    def apply(self, node: ast.Call, callee: Any, arguments: list[Any]) -> Any:
        if isinstance(callee, type) and callee in _POINTERS:
            return _Pointer(_POINTERS[callee], *arguments)
        if callee is range:
            start, stop, step = [0, *arguments, 1] if len(arguments) == 1 else [*arguments, 1][:3]
            return Range(start, stop, step)
        if callee is viper.registers:
            cells = [Variable("register") for _ in range(*arguments)]
            self.changing.update(cells)
            return cells
        try:
            return self.call(callee, *arguments)
        except TypeError as error:
            raise self.error(node, f"cannot be called with these values ({error})") from error
