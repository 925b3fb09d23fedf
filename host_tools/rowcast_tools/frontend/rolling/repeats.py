"""Makes one layer of a dense layer that is written out for each step, as by TimeDistributed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..floats.arithmetic import Affine
from ..floats.moves import Concatenate, Reshape
from ..floats.reductions import Softmax
from ..floats.steps import Step
from ..floats.weighted import Dense
from .cells import TRIAL_SIZES, bare, is_vector, reshaped, size_of

_LEAST_STEPS = 4


def hoisted(step: Step) -> Step | None:
    """If the step stacks results of equal layers, these move after a new join. Returns that."""
    join, count = step.operation, len(step.sources)
    if not isinstance(join, Concatenate) or count < _LEAST_STEPS or step.quantization:
        return None
    if math.prod(step.dimensions[: join.axis]) > 1:
        return None
    levels = [list(map(bare, step.sources))]
    while _are_alike(levels[-1]):
        levels.append([bare(each.sources[0]) for each in levels[-1]])
    while len(levels) > 1 and not isinstance(levels[-2][0].operation, Dense):
        levels.pop()
    if len(levels) == 1:
        return None
    depth = size_of(levels[-1][0])
    rows = tuple(reshaped(each, 1, 1, depth) for each in levels.pop())
    whole = joined = Step(f"{step.name}/sequence", Concatenate(1), rows, (1, count, depth))
    for *_, last in reversed(levels):
        whole = replace(last, sources=(whole,), dimensions=(1, count, size_of(last)))
    step.operation, step.sources = Reshape(step.dimensions), (whole,)
    return joined


def _are_alike(steps: Sequence[Step]) -> bool:
    """Whether each works on one vector, and they all give the same results."""
    first = steps[0]
    if not (isinstance(first.operation, Dense | Affine | Softmax) or first.operation.is_per_value):
        return False

    def outline(step: Step) -> tuple[object, ...]:
        sources = [(size_of(each), is_vector(each)) for each in step.sources]
        return type(step.operation), step.bounds, step.quantization, size_of(step), sources

    depth = size_of(first.sources[0])
    wanted = type(first.operation), first.bounds, None, size_of(first), [(depth, True)]
    if any(outline(step) != wanted for step in steps):
        return False
    trials = np.random.default_rng(0).normal(0, np.c_[list(TRIAL_SIZES)], (len(TRIAL_SIZES), depth))
    results = [step.evaluate(trials.astype(np.float32)) for step in steps]
    return all(np.array_equal(each, results[0]) for each in results)
