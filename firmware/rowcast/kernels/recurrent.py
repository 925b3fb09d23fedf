"""Recurrent layers, whose rows are steps in time. The arithmetic is TFLite Micro's for an LSTM.

`gate_inputs` multiplies the inputs, which needs no state. A cell's kernel then adds the products
of its own last result, and applies the gates. Gates have 15 bits of fraction.

The state is that last result, and then a word for each channel: an LSTM's cell, or else the
result before it was rounded to a byte.
"""

from typing import Any, NamedTuple

from .. import layout
from ..viper import kernel, ptr8, ptr16, ptr32, variant, viper
from . import portable_microkernel
from .memory import (
    channel_range,
    copy_bytes,
    fill_bytes,
    fill_words,
    load_address,
    load_signed,
    nearby,
    parameter,
    source_row,
    state_address,
)
from .scaling import bias_of, clamp, rounded_product, rounded_shift
from .wide_sums import WIDE_OFFSET, WideOutput, line_of, patch_of

SCALING_METHOD = layout.CONV_DEPTH + 2  # A microkernel has the field before this one.
STEPS_PER_ROW = SCALING_METHOD + 1  # of the gates' inputs
SUMS_WORD = SCALING_METHOD + 2  # where the gates' sums lie in the scratch
STATE_WORD = SCALING_METHOD + 3  # and where the state does, or 0 if it lasts between runs
GIVES_CELL = SCALING_METHOD + 4  # whether the result is an LSTM's cell
BLOCKS_WORD = SCALING_METHOD + 5  # where the microkernel's blocks lie in the weights
CELL_SHIFT = SCALING_METHOD + 6  # from a gated candidate to the cell's steps
GATE_LIMIT = SCALING_METHOD + 7  # the largest sum that the gates' curve covers
CLAMPS_ADDED = SCALING_METHOD + 8  # whether what is added to a cell must be cut to 16 bits
GATE_CURVE = (
    SCALING_METHOD + 9
)  # Each curve has three fields: its table's word, a gain and a shift.
CANDIDATE_CURVE = GATE_CURVE + 3
CELL_CURVE = GATE_CURVE + 6

# The weights open with scaling records, whose biases are zero points as stored. Tables follow.
HIDDEN_RECORD, CELL_RECORD, START_RECORD = (layout.SCALING_BYTES * each for each in range(3))
CELL_LOWEST, CELL_HIGHEST = 9, 10  # words
HEADER_WORDS = 11

CURVE_MIDDLE = 255  # A table has this many entries on each side of zero, and one to spare.
GATE_BITS = 9  # of a position between two entries
ACTIVATION_BITS = 8
ONE_BITS = 15


class Curve(NamedTuple):
    middle: int  # the address of its table's entry for zero
    gain: int
    shift: int


class Step(NamedTuple):
    """Each `*_sums` has a run of 16-bit values for every gate."""

    weights: int
    channels: int
    input_sums: int
    hidden_sums: int
    hidden: int
    memory: int
    gate: Curve
    limit: int
    candidate: Curve


@viper
def _line_up(call: int, microkernel: Any, pixel: int, source: int) -> int:
    """Returns where one of a patch's vectors lies, padded and aligned as the microkernel needs."""
    inputs, depth = parameter(call, layout.CONV_GROUP_INPUTS), parameter(call, layout.CONV_DEPTH)
    if microkernel.pixels == 1 and inputs == depth:
        return source
    line = line_of(call, microkernel, pixel)
    copy_bytes(line, source, inputs, inputs)
    return line


@viper
def _wide_output(call: int) -> WideOutput:
    return WideOutput(parameter(call, SCALING_METHOD))


@kernel
def gate_inputs(
    call: int, microkernel: Any = portable_microkernel, tails: tuple[Any, ...] = ()
) -> None:
    """Each pixel of the result is made from a source row of its own."""
    width = parameter(call, layout.NODE_WIDTH)
    for tail in tails:
        width -= tail.pixels
    span = (width + microkernel.pixels - 1) // microkernel.pixels * microkernel.pixels
    for step in range(0, span, microkernel.pixels):
        x = step
        if span != width and step > width - microkernel.pixels:
            x = width - microkernel.pixels
        _multiply_inputs(call, microkernel, x)
    for tail in tails:
        _multiply_inputs(call, tail, width)


@viper
def _multiply_inputs(call: int, microkernel: Any, x: int) -> None:
    first, count = channel_range(call)
    lines = 0
    # The first pixel comes last, so that its address is the one that is left.
    for pixel in range(microkernel.pixels - 1, -1, -1):
        # Rows past the last step are padding. Nothing reads their results, so any row will do.
        row = source_row(call, x + pixel)
        if not row:
            row = source_row(call, 0)
        lines = _line_up(call, microkernel, pixel, row)
    target = load_address(call, layout.CALL_OUTPUT) + x * parameter(call, layout.NODE_CHANNELS)
    weights = load_address(call, layout.CALL_WEIGHTS)
    microkernel.prepare(call, count >> 1)
    patch = patch_of(call, microkernel, lines)
    microkernel.multiply(call, patch, weights, count >> 1, target + first >> 1, _wide_output(call))


@viper
def _curve(call: int, field: int) -> Curve:
    table = load_address(call, layout.CALL_WEIGHTS) + 4 * parameter(call, field)
    middle = nearby(table + 2 * CURVE_MIDDLE)
    return Curve(middle, parameter(call, field + 1), parameter(call, field + 2))


@viper
def _along(curve: Curve, position: int, bits: int) -> int:
    """Interpolates in the table. One is taken off below zero, so that rounding is symmetric."""
    entry = (position >> bits << 1) + curve.middle
    low = ptr16(entry)[0]
    return (ptr16(entry)[1] - low) * (position & (1 << bits) - 1) + (low << bits) + (position >> 31)


@viper
def _activation(value: int, curve: Curve) -> int:
    limit = CURVE_MIDDLE << ACTIVATION_BITS
    position = value * curve.gain + (1 << curve.shift >> 1) >> curve.shift
    position = clamp(position + limit, 0, 2 * limit) - limit  # A range from zero is the quickest.
    return (_along(curve, position, ACTIVATION_BITS) + 128 >> ACTIVATION_BITS) - WIDE_OFFSET


@viper
def _sum(step: Step, index: int) -> int:
    return ptr16(step.input_sums)[index] + ptr16(step.hidden_sums)[index] - 2 * WIDE_OFFSET


@viper
def _open_gates(step: Step, first: int, stop: int) -> None:
    """Each gate takes the place of its hidden sum."""
    for index in range(first, stop):
        position = clamp(_sum(step, index) + step.limit + 1, 0, 2 * step.limit + 1)
        position = (position - step.limit - 1) * step.gate.gain
        opening = _along(step.gate, position, GATE_BITS) + (1 << GATE_BITS) >> GATE_BITS + 1
        ptr16(step.hidden_sums)[index] = opening


@viper
def _gated(value: int, gate: int) -> int:
    return value * gate + (1 << ONE_BITS - 1) >> ONE_BITS


@viper
def _stored(value: int, record: int) -> int:
    """Like `requantize`, for any value below 2**30."""
    halves = 2 * layout.SCALING_MULTIPLIER
    product = rounded_product(value, ptr16(record)[halves + 1], ptr16(record)[halves])
    shift = ptr8(record)[layout.SCALING_RIGHT_SHIFT]
    return clamp(rounded_shift(product, shift) + bias_of(record), 0, 255)


@viper
def _step_of(call: int, gates: int) -> Step:
    channels = parameter(call, layout.NODE_CHANNELS)
    scratch = load_address(call, layout.CALL_SCRATCH)
    hidden = scratch + 4 * parameter(call, STATE_WORD)
    if not parameter(call, STATE_WORD):
        hidden = state_address(call)
    pixel = ptr32(call)[layout.CALL_ROW] & parameter(call, STEPS_PER_ROW) - 1
    return Step(
        load_address(call, layout.CALL_WEIGHTS),
        channels,
        source_row(call, 0) + pixel * (2 * gates * channels),
        scratch + 4 * parameter(call, SUMS_WORD),
        hidden,
        hidden + (channels + 3 & -4),
        _curve(call, GATE_CURVE),
        parameter(call, GATE_LIMIT),
        _curve(call, CANDIDATE_CURVE),
    )


@viper
def _start(call: int, step: Step) -> None:
    """The state starts from zero, unless two further sources give its parts."""
    if parameter(call, layout.NODE_SOURCES) == 1:
        fill_bytes(step.hidden, step.channels, bias_of(step.weights + HIDDEN_RECORD), 1)
        fill_words(step.memory, 4 * step.channels, 0)
    else:
        record = step.weights + START_RECORD
        shift = ptr8(record)[layout.SCALING_RIGHT_SHIFT]
        for channel in range(step.channels):
            ptr8(step.hidden)[channel] = ptr8(source_row(call, 1))[channel]
            value = ptr8(source_row(call, 2))[channel] - bias_of(record)
            ptr32(step.memory)[channel] = value * ptr32(record)[layout.SCALING_MULTIPLIER] >> shift


@viper
def _multiply_hidden(call: int, microkernel: Any, step: Step, first: int, stop: int) -> None:
    """Each gate's weights are a group of their own."""
    size = microkernel.weight_bytes(call, step.channels)
    weights = step.weights + 4 * parameter(call, BLOCKS_WORD) + first * size
    microkernel.prepare(call, step.channels)
    patch = patch_of(call, microkernel, _line_up(call, microkernel, 0, step.hidden))
    target = (step.hidden_sums >> 1) + first * step.channels
    gates = stop - first
    while gates:
        microkernel.multiply(call, patch, weights, step.channels, target, _wide_output(call))
        weights += size
        target += step.channels
        gates -= 1


@viper
def _lstm(call: int, microkernel: Any, step: Step) -> None:
    """The sums are those of the input, forget and output gates, and then the candidate's."""
    channels, gates, weights = step.channels, step.hidden_sums, step.weights
    _multiply_hidden(call, microkernel, step, 0, 4)
    _open_gates(step, 0, 3 * channels)
    for channel in range(channels):
        added = _activation(_sum(step, 3 * channels + channel), step.candidate)
        added = ptr16(gates)[channel] * added + 1 >> 1
        added = rounded_shift(added, parameter(call, CELL_SHIFT) - 1)
        if parameter(call, CLAMPS_ADDED):
            added = clamp(added, -WIDE_OFFSET, WIDE_OFFSET - 1)
        # The cell is multiplied in two halves, and rounded twice as TFLite Micro rounds it.
        cell, forget = load_signed(step.memory, channel), ptr16(gates + 2 * channels)[channel]
        low = (cell & (1 << ONE_BITS) - 1) * forget + (cell >> 31 << 1) + (1 << ONE_BITS - 1) + 1
        cell = (cell >> ONE_BITS) * forget + (low >> ONE_BITS) + added
        lowest, highest = load_signed(weights, CELL_LOWEST), load_signed(weights, CELL_HIGHEST)
        ptr32(step.memory)[channel] = clamp(cell, lowest, highest)
    curve = _curve(call, CELL_CURVE)
    for place in range(channels):
        value = _activation(load_signed(step.memory, place), curve)
        value *= ptr16(gates + 4 * channels)[place]
        ptr8(step.hidden)[place] = _stored(value, weights + HIDDEN_RECORD)


@viper
def _gru(call: int, microkernel: Any, step: Step) -> None:
    """The sums are those of the update and reset gates, and then the candidate's."""
    channels = step.channels
    _multiply_hidden(call, microkernel, step, 0, 3)
    _open_gates(step, 0, 2 * channels)
    for sums in range(step.hidden_sums + 4 * channels, step.hidden_sums + 6 * channels, 2):
        reset = ptr16(sums - 2 * channels)[0]
        ptr16(sums)[0] = _gated(ptr16(sums)[0] - WIDE_OFFSET, reset) + WIDE_OFFSET
    _update(step)


@viper
def _early_gru(call: int, microkernel: Any, step: Step) -> None:
    """Its reset gate applies before the candidate's weights, so those must wait for it."""
    channels = step.channels
    for first in range(0, 4, 2):
        _multiply_hidden(call, microkernel, step, first, (first >> 1) + 2)
        if not first:
            _open_gates(step, 0, 2 * channels)
            for channel in range(channels):
                reset = ptr16(step.hidden_sums + 2 * channels)[channel]
                value = load_signed(step.memory, channel) * reset
                ptr8(step.hidden)[channel] = _stored(value, step.weights + HIDDEN_RECORD)
    _update(step)


@viper
def _update(step: Step) -> None:
    for channel in range(step.channels):
        value = _activation(_sum(step, 2 * step.channels + channel), step.candidate)
        value += _gated(load_signed(step.memory, channel) - value, ptr16(step.hidden_sums)[channel])
        ptr32(step.memory)[channel] = value
        ptr8(step.hidden)[channel] = _stored(value << ONE_BITS, step.weights + HIDDEN_RECORD)


@viper
def _rnn(call: int, microkernel: Any, step: Step) -> None:
    _multiply_hidden(call, microkernel, step, 0, 1)
    for channel in range(step.channels):
        value = _activation(_sum(step, channel), step.candidate)
        ptr8(step.hidden)[channel] = _stored(value << ONE_BITS, step.weights + HIDDEN_RECORD)


@viper
def _run(call: int, cell: Any, gates: int, microkernel: Any, tails: tuple[Any, ...]) -> None:
    """A single pixel needs no `tails`."""
    step = _step_of(call, gates)
    if parameter(call, STATE_WORD) and not ptr32(call)[layout.CALL_ROW]:
        _start(call, step)
    cell(call, microkernel, step)
    result = load_address(call, layout.CALL_OUTPUT)
    if gates == 4 and parameter(call, GIVES_CELL):
        for channel in range(step.channels):
            value = load_signed(step.memory, channel)
            ptr8(result)[channel] = _stored(value, step.weights + CELL_RECORD)
    else:
        copy_bytes(result, step.hidden, step.channels, 1)


variant("lstm", _run, _lstm, 4, portable_microkernel, ())
variant("gru", _run, _gru, 3, portable_microkernel, ())
variant("early_gru", _run, _early_gru, 3, portable_microkernel, ())
variant("rnn", _run, _rnn, 1, portable_microkernel, ())
