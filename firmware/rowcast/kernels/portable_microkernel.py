"""The microkernel that runs on every core, even as stock viper. It makes one pixel at a time.

Viper has two registers for variables. If they hold the running sum and one pointer, and the other
operand is on the stack, a product takes 11 cycles on a Cortex-M0+. So this copies a chunk of
operands into variables, applies it to every channel, and keeps the sums in scratch.
Weights are stored plus 128.
"""

from typing import Any

from .. import layout
from ..viper import ptr8, ptr32, registers, unrolled, viper
from .memory import fill_words, load_address, load_signed, parameter
from .scaling import Output, bias_of, requantize
from .wide_sums import is_wide, store_wide

pixels = 1
packs_rows = False
reads_in_place = True
_DEPTH_CHUNKS = (32, 16, 8, 4)
_TAP_CHUNKS = (9, 3, 1)


@viper
def packed_bytes(depth: int) -> int:
    return 0


@viper
def _sums(call: int) -> int:
    return load_address(call, layout.CALL_SCRATCH) + parameter(call, layout.CONV_DEPTH)


@viper
def prepare(call: int, channels: int) -> None:
    fill_words(_sums(call), 4 * channels, 0)


@viper
def weight_bytes(call: int, channels: int) -> int:
    return (parameter(call, layout.CONV_DEPTH) + layout.SCALING_BYTES) * channels


@viper
def multiply(
    call: int, patch: int, weights: int, channels: int, pixel: int, output: Output
) -> None:
    """Each channel's weights are its scaling record, then one byte per input."""
    sums = _sums(call)
    depth = parameter(call, layout.CONV_DEPTH)
    stride = layout.SCALING_BYTES + depth
    end = sums + 4 * channels
    first = weights + layout.SCALING_BYTES
    for size in _DEPTH_CHUNKS:
        while depth >= size:
            _multiply_chunk(patch, size, first, stride, sums, end)
            patch += size
            first += size
            depth -= size
    _finish(sums, channels, weights, stride, pixel, output)


@viper
def _multiply_chunk(source: int, size: int, weights: int, stride: int, sums: int, end: int) -> None:
    values = registers(size)
    for index in unrolled(size):
        values[index] = ptr8(source)[index]
    for slot in range(sums, end, 4):
        total = ptr32(slot)[0]
        for index in unrolled(size):
            total += (ptr8(weights)[index] - 128) * values[index]
        ptr32(slot)[0] = total
        weights += stride


@viper
def prepare_planes(sums: int, channels: int) -> None:
    fill_words(sums, 4 * _block_size(channels), 0)


@viper
def _block_size(channels: int) -> int:
    return channels if channels < layout.DEPTHWISE_BLOCK else layout.DEPTHWISE_BLOCK


@viper
def multiply_planes(
    tap_list: int, taps: int, weights: int, channels: int, sums: int, pixel: int, output: Output
) -> None:
    """A block of channels has their scaling records, then a plane of weights per tap."""
    first = 0
    while first < channels:
        count = _block_size(channels - first)
        plane = weights + count * layout.SCALING_BYTES
        done = 0
        for size in _TAP_CHUNKS:
            while taps - done >= size:
                entry = tap_list + done * layout.ADDRESS_BYTES
                plane = _multiply_taps(entry, size, first, count, plane, sums)
                done += size
        _finish(sums, count, weights, layout.SCALING_BYTES, pixel + first, output)
        weights = plane
        first += count


@viper
def _multiply_taps(entry: int, size: int, first: int, count: int, plane: int, sums: int) -> int:
    sources = registers(size)
    planes = registers(size)
    for tap in unrolled(size):
        sources[tap] = load_address(entry, 2 * tap) + first
        planes[tap] = plane
        plane += count
    while count:
        count -= 1
        total = ptr32(sums)[count]
        for tap in unrolled(size):
            total += (ptr8(planes[tap])[count] - 128) * ptr8(sources[tap])[count]
        ptr32(sums)[count] = total
    return plane


@viper
def _finish(sums: int, channels: int, record: int, stride: int, pixel: int, output: Any) -> None:
    """Writes each sum as a result, and clears it for the next pixel."""
    for cursor in range(pixel, pixel + channels):
        total = load_signed(sums, 0)
        total += bias_of(record)
        ptr32(sums)[0] = 0
        if is_wide(output):
            store_wide(cursor, 0, total, record, output)
        else:
            ptr8(cursor)[0] = requantize(total, record, output)
        sums += 4
        record += stride
