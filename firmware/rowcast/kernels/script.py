"""Follows a list of instructions, each of which does the work of one small layer.

An instruction is four words. The first has its kind, its number of results, and the word of the
weights where its constants lie. The rest are the places of its result and of two operands. A place
names an address in the call record, and an offset from it.
"""

from typing import Any

from .. import layout
from ..viper import kernel, ptr8, ptr32, viper
from . import pairwise, portable_microkernel
from .memory import copy_bytes, fill_words, load_address, load_signed, parameter
from .scaling import Output, bias_of, requantize
from .wide_sums import WideOutput, line_of, patch_of

INSTRUCTIONS = layout.CONV_DEPTH + 2  # A microkernel has the field before this one.
UNIT_INSTRUCTIONS = INSTRUCTIONS + 1
SUMS_WORD = INSTRUCTIONS + 2  # where a dense layer's sums lie in the scratch

COPY, LOOK_UP, ADD, MULTIPLY, DENSE = range(5)
INSTRUCTION_BYTES = 16
COUNT_SHIFT, KIND_SHIFT = 16, 28
PLACE_SHIFT = 20  # Above the offset is the number of the address, at two words for each.
TILE_CHANNELS = 8  # Matrices are cut into tiles of one size, so one microkernel serves them all.

# Arithmetic's constants open with these bytes. The weights of the layer's own kernel follow.
ZERO, LOWEST, HIGHEST, FIRST_SETTING, SECOND_SETTING, STEP = range(6)
HEAD_BYTES = 8


@viper
def _address(call: int, place: int) -> int:
    return load_address(call, place >> PLACE_SHIFT << 1) + (place & (1 << PLACE_SHIFT) - 1)


@kernel
def script(call: int, microkernel: Any = portable_microkernel, tails: tuple[Any, ...] = ()) -> None:
    """The weights open with the instructions, and each unit follows the next few of them."""
    weights, share = load_address(call, layout.CALL_WEIGHTS), parameter(call, UNIT_INSTRUCTIONS)
    start = ptr32(call)[layout.CALL_ROW] * share
    stop = start + share
    if stop > parameter(call, INSTRUCTIONS):
        stop = parameter(call, INSTRUCTIONS)
    for number in range(start, stop):
        words = weights + number * INSTRUCTION_BYTES
        head = ptr32(words)[0]
        kind, count = head >> KIND_SHIFT, head >> COUNT_SHIFT & (1 << KIND_SHIFT - COUNT_SHIFT) - 1
        constants = weights + ((head & (1 << COUNT_SHIFT) - 1) << 2)
        target, first = _address(call, ptr32(words)[1]), _address(call, ptr32(words)[2])
        second = _address(call, ptr32(words)[3])
        if kind == COPY:
            copy_bytes(target, first, count, 1)
        elif kind == LOOK_UP:
            for index in range(count):
                ptr8(target)[index] = ptr8(constants)[ptr8(first)[index]]
        elif kind == ADD:
            total = pairwise.sum_state(
                constants + HEAD_BYTES, _terms, constants, _output(constants)
            )
            _pairs(pairwise.sum_of, total, constants, count, target, first, second)
        elif kind == MULTIPLY:
            zeros = ptr8(constants)[FIRST_SETTING], ptr8(constants)[SECOND_SETTING]
            product = pairwise.product_state(constants + HEAD_BYTES, zeros, _output(constants))
            _pairs(pairwise.product_of, product, constants, count, target, first, second)
        else:
            _dense(call, microkernel, constants, count, target, first, second)


@viper
def _output(constants: int) -> Output:
    head = ptr8(constants)
    return Output(head[ZERO], head[LOWEST], head[HIGHEST], 1, 0)


@viper
def _terms(constants: int) -> tuple[int, int]:
    return constants + HEAD_BYTES, ptr8(constants)[FIRST_SETTING]


@viper
def _pairs(
    combine: Any, state: Any, constants: int, count: int, target: int, first: int, second: int
) -> None:
    step = ptr8(constants)[STEP]
    for cursor in range(target, target + count):
        ptr8(cursor)[0] = combine(ptr8(first)[0], ptr8(second)[0], state)
        first += 1
        second += step


@viper
def _dense(
    call: int, microkernel: Any, constants: int, count: int, target: int, source: int, tile: int
) -> None:
    """Its two settings are the bytes of the number of inputs. Scaling records follow."""
    depth = parameter(call, layout.CONV_GROUP_INPUTS)
    left = ptr8(constants)[FIRST_SETTING] | ptr8(constants)[SECOND_SETTING] << 8
    sums = load_address(call, layout.CALL_SCRATCH) + 4 * parameter(call, SUMS_WORD)
    whole = count + TILE_CHANNELS - 1 & -TILE_CHANNELS
    fill_words(sums, 4 * whole, 0)
    microkernel.prepare(call, TILE_CHANNELS)
    while left > 0:
        line = line_of(call, microkernel, 0)
        copy_bytes(line, source, depth if left > depth else left, 1)
        patch = patch_of(call, microkernel, line)
        for quarter in range(sums >> 2, (sums >> 2) + whole, TILE_CHANNELS):
            microkernel.multiply(call, patch, tile, TILE_CHANNELS, quarter, WideOutput(0, 1))
            tile += microkernel.weight_bytes(call, TILE_CHANNELS)
        source += depth
        left -= depth
    record, output = constants + HEAD_BYTES, _output(constants)
    for cursor in range(target, target + count):
        ptr8(cursor)[0] = requantize(load_signed(sums, 0) + bias_of(record), record, output)
        sums += 4
        record += layout.SCALING_BYTES
