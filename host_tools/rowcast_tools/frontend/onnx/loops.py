"""Translates a Loop of fixed length by writing out its rounds, which `frontend/rolling` joins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from ..floats.moves import Concatenate, Take
from ..limits import MAX_UNROLLED
from ..problems import Problem
from .operands import Call, Constant, Operand
from .views import View, held, part

_FIXED = "Export the model for one fixed number of steps."
Body = Callable[[Sequence[Operand]], Sequence[Operand] | None]  # None if it has a problem


def unrolled(call: Call, body: Body) -> list[Operand]:
    """The last value of each variable, and then a stack of each further output of the body."""
    most, goes_on, values = call.optional(0), call.optional(1), call.inputs[2:]
    variables = [call.operand(place) for place in range(2, len(call.inputs))]
    nodes, stacks = call.attributes["body"].node, []
    if any(each.g.node for node in nodes for each in node.attribute):
        raise Problem("A Loop has a loop or a branch inside it", _FIXED)
    for number in count():
        if isinstance(most, View) or isinstance(goes_on, View):
            raise Problem("The number of rounds of a Loop depends on the input", _FIXED)
        if (most and number >= most.values.item()) or (goes_on and not goes_on.values.item()):
            break
        if number * (len(nodes) + 1) > MAX_UNROLLED:
            raise Problem(f"A Loop runs over {MAX_UNROLLED:,} nodes", "Use a shorter sequence.")
        results = body([Constant(np.array(number)), Constant(np.array(True)), *variables])
        if results is None:
            return []
        goes_on = results[0] if goes_on else None
        variables = list(results[1 : len(values) + 1])
        stacks.append(results[len(values) + 1 :])
    if not stacks:
        raise Problem("A Loop has no rounds", _FIXED)
    return [*variables, *(_stacked(call, rows) for rows in zip(*stacks, strict=True))]


def _stacked(call: Call, rows: Sequence[Operand]) -> Operand:
    views = [each.with_rank(len(each.shape) + 1) for each in rows if isinstance(each, View)]
    if not views:
        return Constant(np.stack([each.values for each in rows if isinstance(each, Constant)]))
    if len(views) < len(rows):
        raise Problem("A Loop gives a constant in only some of its rounds", _FIXED)
    return View.of(call.add(Concatenate(0), *(held(call.sketch, each) for each in views)))


def _reverse_sequence(call: Call) -> View:
    view, axis = call.view(), call.attributes.get("time_axis", 0)
    call.attributes.get("batch_axis")  # Every batch has the same length, so all are alike.
    if (call.constant(1).values != view.shape[axis]).any():
        raise Problem("ReverseSequence has sequences of varying length", _FIXED)
    indices = [np.arange(size)[:: -1 if at == axis else 1] for at, size in enumerate(view.shape)]
    return part(call.sketch, call.name, view, Take(indices, "reverse"))


TRANSLATORS = {"ReverseSequence": _reverse_sequence}
