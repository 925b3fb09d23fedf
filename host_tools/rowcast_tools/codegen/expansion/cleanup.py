"""Removes what inlining leaves behind: unused values, and variables that are read only once.

A variable is live at a place if some later statement may read the value that it has there.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from . import tree
from .tree import Statement, Variable

Live = frozenset[Variable]


def trace_liveness(
    block: list[Statement], live: Live, visit: Callable[[Statement, Live], None]
) -> Live:
    """Visits each statement with what is live after it; in a loop, the last visit is right.

    Returns what is live before `block`, given `live` after it.
    """
    # What a loop needed last time it still needs, so nested loops do not multiply the passes.
    needed: dict[Statement, Live] = defaultdict(frozenset)

    def trace(block: list[Statement], live: Live) -> Live:
        for statement in reversed(block):
            visit(statement, live)
            if isinstance(statement, tree.While):
                live |= statement.reads | needed[statement]
                while not (entering := trace(statement.blocks[0], live)) <= live:
                    live |= entering
                needed[statement] = live
                live = entering if isinstance(statement, tree.DoWhile) else live
            elif statement.blocks:
                live = statement.reads.union(*(trace(each, live) for each in statement.blocks))
            elif not _is_dead(statement, live):
                live = live.difference(statement.targets) | statement.reads
        return live

    return trace(block, live)


def _is_dead(statement: Statement, live: Live) -> bool:
    return isinstance(statement, tree.Assign) and statement.targets[0] not in live


def tidy(function: tree.Function) -> tree.Function:
    body, size = function.body, 0
    while size != (size := sum(1 for _ in tree.walk(body))):
        after: dict[Statement, Live] = {}
        trace_liveness(body, frozenset(), after.__setitem__)
        body = _drop_dead(body, after)
        statements = [statement for statement, _ in tree.walk(body)]
        mentions = Counter(
            variable
            for statement in statements
            for variable in tree.variables((*statement.operands, *statement.targets))
        )
        body = _forward(body, mentions)
    return merge_variables(replace(function, body=body), _copied)


def _drop_dead(block: list[Statement], after: dict[Statement, Live]) -> list[Statement]:
    kept = []
    for statement in block:
        blocks = tuple(_drop_dead(each, after) for each in statement.blocks)
        if isinstance(statement, tree.If) and not any(blocks):
            continue
        if not _is_dead(statement, after[statement]):
            kept.append(replace(statement, blocks=blocks) if blocks else statement)
    return kept


def _forward(block: list[Statement], mentions: Counter[Variable]) -> list[Statement]:
    """Moves a value into the next statement when that is its only reader."""
    result: list[Statement] = []
    for statement in block:
        blocks = tuple(_forward(each, mentions) for each in statement.blocks)
        statement = replace(statement, blocks=blocks) if blocks else statement
        while result and isinstance(result[-1], tree.Assign):
            (variable,), (value,) = result[-1].targets, result[-1].operands
            if (
                mentions[variable] != 2
                or isinstance(statement, tree.While)
                or not any(_is_lone_operand(variable, each) for each in statement.operands)
            ):
                break
            operands = tuple(
                tree.substitute(each, {variable: value}.get) for each in statement.operands
            )
            statement = replace(statement, operands=operands)
            result.pop()
        result.append(statement)
    return result


def _is_lone_operand(variable: Variable, value: tree.Expression) -> bool:
    """Whether `value` reads it with nothing else to work out, which viper would have to spill."""
    if not isinstance(value, tree.Operation):
        return value is variable
    inner = [each for each in value.operands if isinstance(each, tree.Operation)]
    if inner:
        return len(inner) == 1 and _is_lone_operand(variable, inner[0])
    return variable in value.operands


def find_clashes(body: list[Statement]) -> dict[Variable, set[Variable]]:
    """For each variable, those that hold another value at some time while it is live."""
    clashes: dict[Variable, set[Variable]] = defaultdict(set)
    after: dict[Statement, Live] = {}
    trace_liveness(body, frozenset(), after.__setitem__)
    for statement, live in after.items():
        same = statement.operands if isinstance(statement, tree.Assign) else ()
        for target in statement.targets:
            for other in live.union(statement.targets).difference(same, [target]):
                clashes[target].add(other)
                clashes[other].add(target)
    return clashes


def _copied(statement: Statement) -> Iterable[Variable]:
    return (each for each in statement.operands if isinstance(each, Variable))


def merge_variables(
    function: tree.Function, partners: Callable[[Statement], Iterable[Variable]]
) -> tree.Function:
    """Makes each assignment's target one variable with its partners, where they never clash."""
    clashes = find_clashes(function.body)
    merged: dict[Variable, Variable] = {}

    def final(variable: Variable) -> Variable:
        return final(merged[variable]) if variable in merged else variable

    for statement, _ in sorted(tree.walk(function.body), key=lambda each: -each[1]):
        for partner in partners(statement) if isinstance(statement, tree.Assign) else ():
            source, target = final(partner), final(statement.targets[0])
            kept = {source, target}.intersection(function.parameters)
            if not kept and source is not target and source not in map(final, clashes[target]):
                merged[target] = source
                clashes[source] |= clashes[target]

    def rename(block: list[Statement]) -> list[Statement]:
        renamed = (
            replace(
                statement,
                operands=tuple(tree.substitute(each, final) for each in statement.operands),
                targets=tuple(map(final, statement.targets)),
                blocks=tuple(map(rename, statement.blocks)),
            )
            for statement in block
        )
        return [s for s in renamed if not (isinstance(s, tree.Assign) and s.operands == s.targets)]

    return replace(function, body=rename(function.body))
