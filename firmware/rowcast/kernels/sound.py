"""TFLite Micro's audio front end, exactly, in arithmetic that never needs more than 32 bits.

`mel_bands` measures one slice of sound in 40 bands, and `band_levels` makes the model's features
of those. The FFT is a fixed-point one of 256 complex points, in four stages of radix 4.
"""

from .. import layout
from ..viper import NATIVE, WIDE, kernel, ptr8, ptr16, ptr32, unrolled, viper
from .memory import load_address, load_signed, parameter, source_row, state_address

SAMPLE_RATE = 16000
ROW_SAMPLES = 160  # in a row of the frame
WINDOW_ROWS = 3
WINDOW_SAMPLES = WINDOW_ROWS * ROW_SAMPLES
POINTS = 256  # each holds two samples, as its real and imaginary parts
SPECTRUM_BYTES = 4 * POINTS
BANDS = 40
WEIGHT_BITS = 12  # after the point, in the window and the filter bank

IS_SIGNAL_OPS = layout.NODE_PARAMETERS  # 1 to follow the signal ops, and 0 for the older library

# Where each table lies in the weights of `mel_bands`.
TURNS = 0  # three words for each of 64 blocks, with the real part in the high half
WINDOW = TURNS + 3 * POINTS
SINES = WINDOW + 2 * WINDOW_SAMPLES  # a quarter of a circle in 128 steps
PLACES = SINES + POINTS + 2  # the point at which the FFT leaves each bin
EDGES = PLACES + POINTS
FALLING = EDGES + BANDS + 2

# The weights of `band_levels` start with each strength at which the level changes.
STEPS = 256
LEVELS = 2 * STEPS  # the level from each of those on
GAIN_CURVES = LEVELS + STEPS
STRENGTH_LIMIT = 0xFFFF  # no band is as strong
NOISE_BITS = 10  # after the point, in a noise estimate
SHARE_BITS = 14  # the same for the three shares below
EVEN_SMOOTHING = int(0.025 * (1 << SHARE_BITS))
ODD_SMOOTHING = int(0.06 * (1 << SHARE_BITS))
LEAST_SHARE = int(0.05 * (1 << SHARE_BITS))  # of a band, however much of it is noise

# Loads are unsigned, so the FFT stores each part plus this. It overflows just as an int16 does.
_BIAS = 1 << 15
_HALF = 1 << 14  # rounds a product that has 15 bits after the point
_SPARE_BITS = 16  # in an int, above a 16-bit value
_LOW_BITS = 14  # a band's energy has up to 41 bits, so it is held in two parts


@kernel
def mel_bands(call: int) -> None:
    """Writes a word for each band. The scratch holds the spectrum."""
    tables = load_address(call, layout.CALL_WEIGHTS)
    points = load_address(call, layout.CALL_SCRATCH)
    shift = _apply_window(call, tables + WINDOW, points)
    _first_stage(points, shift)
    if NATIVE:
        for stage in unrolled(3):
            _later_stage(points, tables + TURNS, 64 >> 2 * stage)
    else:
        # Viper's code stays in the heap, so it has only one copy.
        stride = 64
        while stride > 1:
            _later_stage(points, tables + TURNS, stride)
            stride >>= 2
    _to_energies(points, tables)
    _sum_bands(call, points, tables, shift)


@viper
def _signed_half(value: int) -> int:
    """The low 16 bits, as an int16."""
    return value << _SPARE_BITS + 32 * WIDE >> _SPARE_BITS + 32 * WIDE


@viper
def _apply_window(call: int, weight: int, points: int) -> int:
    """Returns the left shift that makes the loudest sample fill 16 bits."""
    cursor = points
    loudest = 0
    at_once = 4 if NATIVE else 1
    for row in range(WINDOW_ROWS):
        first = source_row(call, row)
        for source in range(first, first + 2 * ROW_SAMPLES, 2 * at_once):
            for index in unrolled(at_once):
                # The caller's buffer may be unaligned, so it is read by bytes.
                sample = _signed_half(ptr8(source)[2 * index + 1] << 8) | ptr8(source)[2 * index]
                sample = sample * ptr16(weight)[index] >> WEIGHT_BITS
                ptr16(cursor)[index] = sample
                if sample > loudest:
                    loudest = sample
                elif sample + loudest < 0:  # noqa: SIM102
                    # The size of -32768 overflows. The library ignores it, and the ops start again.
                    if parameter(call, IS_SIGNAL_OPS) or sample + _BIAS:
                        loudest = _signed_half(0 - sample)
            weight += 2 * at_once
            cursor += 2 * at_once
    for empty in range(cursor, points + SPECTRUM_BYTES, 4):
        ptr32(empty)[0] = 0
    shift = 15
    if parameter(call, IS_SIGNAL_OPS) and not loudest:
        shift = 0
    while loudest:
        loudest >>= 1
        shift -= 1
    return shift


@viper
def _quarter(value: int, bias: int) -> int:
    """Each stage divides by 4, as a product with 8191. `bias` is what the value has too much."""
    return (value << 13) - value + (_HALF - 8191 * bias) >> 15


@viper
def _first_stage(points: int, shift: int) -> None:
    """It has no turns, so the real and imaginary parts mix only at its end."""
    for first in range(points, points + SPECTRUM_BYTES // 4, 4):
        third = first + SPECTRUM_BYTES // 2
        near = _sum_and_difference(first, third, shift, _BIAS)
        second = first + SPECTRUM_BYTES // 4
        fourth = third + SPECTRUM_BYTES // 4
        far = _sum_and_difference(second, fourth, shift, 0)
        _store_pair(first, third, near[0], near[1], far[0], far[1])
        _store_pair(second, fourth, near[2], near[3], far[3], 0 - far[2])


@viper
def _sum_and_difference(one: int, other: int, shift: int, bias: int) -> tuple[int, int, int, int]:
    shift += _SPARE_BITS + 32 * WIDE
    real = _quarter(ptr16(one)[0] << shift >> _SPARE_BITS + 32 * WIDE, 0) + bias
    other_real = _quarter(ptr16(other)[0] << shift >> _SPARE_BITS + 32 * WIDE, 0)
    imaginary = _quarter(ptr16(one)[1] << shift >> _SPARE_BITS + 32 * WIDE, 0) + bias
    other_imaginary = _quarter(ptr16(other)[1] << shift >> _SPARE_BITS + 32 * WIDE, 0)
    return (
        real + other_real,
        imaginary + other_imaginary,
        real - other_real,
        imaginary - other_imaginary,
    )


@viper
def _store_pair(
    one: int, other: int, real: int, imaginary: int, more_real: int, more_imaginary: int
) -> None:
    ptr16(one)[0] = real + more_real
    ptr16(other)[0] = real - more_real
    ptr16(one)[1] = imaginary + more_imaginary
    ptr16(other)[1] = imaginary - more_imaginary


@viper
def _turned(point: int, turns: int, index: int) -> tuple[int, int]:
    """A quarter of the point, turned."""
    real = _quarter(ptr16(point)[0], _BIAS)
    imaginary = _quarter(ptr16(point)[1], _BIAS)
    turn = load_signed(turns, index)
    cosine = turn >> 16
    sine = _signed_half(turn)
    return (
        real * cosine - imaginary * sine + _HALF >> 15,
        real * sine + imaginary * cosine + _HALF >> 15,
    )


@viper
def _later_stage(points: int, turns: int, stride: int) -> None:
    """Splits each block into four of `stride` bytes. All the points of a block turn alike."""
    for block in range(points, points + SPECTRUM_BYTES, 4 * stride):
        for point in range(block, block + stride, 4):
            second = _turned(point + stride, turns, 0)
            fourth = _turned(point + 3 * stride, turns, 2)
            far = second[0] + fourth[0], second[1] + fourth[1]
            across = second[1] - fourth[1], fourth[0] - second[0]
            third = _turned(point + 2 * stride, turns, 1)
            for part in unrolled(2):
                first = _quarter(ptr16(point)[part], _BIAS) + _BIAS
                near = first + third[part]
                ptr16(point)[part] = near + far[part]
                ptr16(point + 2 * stride)[part] = near - far[part]
                near = first - third[part]
                ptr16(point + stride)[part] = near + across[part]
                ptr16(point + 3 * stride)[part] = near - across[part]
        turns += 12


@viper
def _half(value: int) -> int:
    return (value << 14) - value + (_HALF - 16383 * _BIAS) >> 15


@viper
def _to_energies(points: int, tables: int) -> None:
    """Untangles the even and odd samples' spectra, and leaves each bin's energy in its point."""
    for number in range(1, POINTS // 2 + 1):
        low = points + 4 * ptr8(tables + PLACES)[number]
        high = points + 4 * ptr8(tables + PLACES + POINTS)[0 - number]
        real = _half(ptr16(low)[0])
        other = _half(ptr16(high)[0])
        even_real = real + other
        real -= other
        imaginary = _half(ptr16(low)[1])
        other = _half(0 - ptr16(high)[1] & 0xFFFF)
        even_imaginary = imaginary + other
        imaginary -= other
        sine = ptr16(tables + SINES)[number]
        cosine = ptr16(tables + SINES + POINTS)[0 - number]
        odd_real = _signed_half(imaginary * cosine - real * sine + _HALF >> 15)
        odd_imaginary = _signed_half(_HALF - real * cosine - imaginary * sine >> 15)
        ptr32(low)[0] = _energy(even_real + odd_real, even_imaginary + odd_imaginary)
        ptr32(high)[0] = _energy(even_real - odd_real, odd_imaginary - even_imaginary)


@viper
def _energy(real: int, imaginary: int) -> int:
    real >>= 1
    imaginary >>= 1
    return real * real + imaginary * imaginary


@viper
def _sum_bands(call: int, points: int, tables: int, shift: int) -> None:
    """All the bins together have an energy of about 2**29 at most, so no sum here overflows."""
    output = load_address(call, layout.CALL_OUTPUT)
    weight = tables + FALLING
    rise_high = 0
    rise_low = 0
    for stretch in range(BANDS + 1):
        total = 0
        high = 0
        low = 0
        edge = tables + EDGES + stretch
        places = tables + PLACES
        for place in range(places + ptr8(edge)[0], places + ptr8(edge)[1]):
            energy = ptr32(points)[ptr8(place)[0]]
            total += energy
            share = ptr16(weight)[0]
            high += (energy >> _LOW_BITS) * share
            low += energy * share
            weight += 2
        low -= high << _LOW_BITS  # The bits that overflowed cancel.
        if stretch:
            ptr32(output)[stretch - 1] = _root(rise_high + high, rise_low + low) >> shift
        rise_high = (total >> _LOW_BITS - WEIGHT_BITS) - high
        rise_low = ((total & (1 << _LOW_BITS - WEIGHT_BITS) - 1) << WEIGHT_BITS) - low
        if parameter(call, IS_SIGNAL_OPS):  # They round both of a bin's weights down.
            rise_low -= total


@viper
def _root(high: int, low: int) -> int:
    """The rounded square root of `high * 2**14 + low`, found bit by bit."""
    high += low >> _LOW_BITS
    bit = 1 << 28
    while bit > high:
        bit >>= 2
    root, rest = _root_bits(0, high, bit)
    rest = rest << _LOW_BITS | low & (1 << _LOW_BITS) - 1
    root, rest = _root_bits(root << _LOW_BITS, rest, 1 << _LOW_BITS - 2)
    # The front end keeps the root of a 32-bit number within 16 bits.
    if rest > root and root != 0xFFFF:
        root += 1
    return root


@viper
def _root_bits(root: int, rest: int, bit: int) -> tuple[int, int]:
    while bit:
        left = rest - root - bit
        root >>= 1
        if left >= 0:
            rest = left
            root += bit
        bit >>= 2
    return root, rest


@kernel
def band_levels(call: int) -> None:
    """The state is a word for each band, which estimates its noise."""
    tables = load_address(call, layout.CALL_WEIGHTS)
    source = source_row(call, 0)
    output = load_address(call, layout.CALL_OUTPUT)
    state = state_address(call)
    smoothing = EVEN_SMOOTHING
    for band in range(BANDS):
        signal = ptr32(source)[band]
        noise = ptr32(state)[band]
        change = (signal << NOISE_BITS) - noise
        noise += (change >> SHARE_BITS) * smoothing
        noise += (change & (1 << SHARE_BITS) - 1) * smoothing >> SHARE_BITS
        ptr32(state)[band] = noise
        smoothing ^= EVEN_SMOOTHING ^ ODD_SMOOTHING
        least = signal * LEAST_SHARE >> SHARE_BITS
        signal = (signal << NOISE_BITS) - noise >> NOISE_BITS
        if signal < least:
            signal = least
        strength = 0
        if signal:
            strength = signal * _gain(noise, tables + GAIN_CURVES) >> 6
            strength = strength * strength >> 20 if strength < 1 << 13 else (strength >> 6) - 64
        ptr8(output)[band] = _level(strength, tables)


@viper
def _gain(noise: int, curves: int) -> int:
    """The more noise a band has, the less it counts. `noise` must be positive."""
    curves += 6 * 30
    while not noise >> 27:
        noise <<= 4
        curves -= 6 * 4
    while not noise >> 30:
        noise <<= 1
        curves -= 6
    part = (noise >> 20) - 1024
    slope = (ptr16(curves)[2] - _BIAS) * part >> 5
    slope += ptr16(curves)[1] - _BIAS << 5
    return (slope * part + _HALF >> 15) + ptr16(curves)[0] - _BIAS


@viper
def _level(strength: int, steps: int) -> int:
    """The logarithm and the model's scale are both in the steps, so this only searches them."""
    place = steps
    for bit in unrolled(8):
        trial = place + (STEPS >> bit)
        if ptr16(trial)[0] <= strength:
            place = trial
    return ptr8(steps + LEVELS)[place - steps >> 1]
