"""Outputs that join values of unlike ranges, as a detector joins boxes in pixels to scores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...errors import RowcastError
from ...ir.tensors import Shape
from ..int8.values import quantization_for
from .arithmetic import Affine, WithConstant
from .moves import Concatenate, Literal
from .steps import HEADROOM, Network, Range, Step

_FEWEST_STEPS = 8  # from 0 to 1
_BOX_VALUES = 4


def _joins(step: Step) -> Iterator[Step]:
    """The joins whose values reach the step unchanged, innermost first."""
    pending, found = [step], {}
    while pending:
        each = pending.pop()
        if each not in found and (each.operation.only_selects or _is_join(each)):
            found[each] = _is_join(each)
            pending += each.sources
    return (each for each in reversed(found) if found[each])


def _is_join(step: Step) -> bool:
    return isinstance(step.operation, Concatenate)


def check_joins(network: Network, ranges: Mapping[Step, Range]) -> None:
    """An output has one scale. The errors in its large values would hide the loss of the small."""
    for join in (each for output in network.outputs for each in _joins(output.step)):
        parts = [each for each in join.sources if not isinstance(each.operation, Literal)]
        is_coarse = quantization_for(*ranges[join]).scale > 1 / _FEWEST_STEPS
        if (
            is_coarse
            and not join.quantization
            and any(max(map(abs, ranges[p])) <= HEADROOM for p in parts)
        ):
            raise RowcastError(
                f"Layer {join.name} joins values of up to {max(map(abs, ranges[join])):.0f} to "
                "values of at most 1, which one int8 output would lose. If those are a YOLO "
                "head's boxes and scores, add --box-fractions. Or make each part an output, "
                "with --output-tensor."
            )


def with_box_fractions(network: Network, picture: Shape | None) -> Network:
    """The first four values of the first output's innermost joins become fractions of the input."""
    scaled: dict[Step, list[Step]] = {}
    for join in _joins(network.outputs[0].step):
        assert isinstance(join.operation, Concatenate)
        axis = join.operation.axis
        ends = np.cumsum([each.dimensions[axis] for each in join.sources[:-1]]).tolist()
        count = ends.index(_BOX_VALUES) + 1 if _BOX_VALUES in ends else 0
        if picture and count and not any(each in scaled for each in _joins(join)):
            shares = np.split(1 / np.array([picture.width, picture.height] * 2), ends[: count - 1])
            scaled[join] = [
                _scaled(*pair, axis) for pair in zip(join.sources, shares, strict=False)
            ]
    if not scaled or any(each.quantization for each in _joins(network.outputs[0].step)):
        raise RowcastError(
            "--box-fractions needs a float model that takes a picture, and whose first output "
            "joins four values of each box to its scores. Leave it out."
        )
    steps: list[Step] = []
    for step in network.steps:
        parts = scaled.get(step, [])
        step.sources = (*parts, *step.sources[len(parts) :])
        steps += [*parts, step]
    return replace(network, steps=tuple(steps))


def _scaled(source: Step, shares: np.typing.NDArray[np.float64], axis: int) -> Step:
    name = f"{source.name}/fractions"
    if len(set(shares)) == 1:
        return Step(name, Affine(np.array(shares[0]), np.zeros(())), (source,), source.dimensions)
    laid = shares.reshape(-1, *[1] * (len(source.dimensions) - 1 - axis))
    return Step(name, WithConstant("mul", laid), (source,), source.dimensions)
