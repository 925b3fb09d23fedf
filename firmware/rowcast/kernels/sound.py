"""TFLite Micro's audio front end, exactly, in arithmetic that never needs more than 32 bits.

`mel_bands` measures one slice of sound in 40 bands, and `band_levels` makes the model's features
of those. The FFT is a fixed-point one of 256 complex points, in four stages of radix 4.
"""

from .. import layout
from ..viper import NATIVE, SLOW_MULTIPLY, WIDE, kernel, ptr8, ptr16, ptr32, unrolled, viper
from .memory import (
    copy_bytes,
    load_address,
    load_signed,
    nearby,
    parameter,
    source_row,
    state_address,
)

SAMPLE_RATE = 16000
ROW_SAMPLES = 160  # in a row of the frame
WINDOW_ROWS = 3
WINDOW_SAMPLES = WINDOW_ROWS * ROW_SAMPLES
POINTS = 256  # each holds two samples, as its real and imaginary parts
SPECTRUM_BYTES = 4 * POINTS
GROUP_BYTES = 16  # The window takes four points at a time.
BANDS = 40
WEIGHT_BITS = 12  # after the point, in the window and the filter bank

IS_SIGNAL_OPS = layout.NODE_PARAMETERS  # 1 to follow the signal ops, and 0 for the older library
UNROLLS_STAGES = IS_SIGNAL_OPS + 1  # 1 to spend some 700 bytes of code on speed

# Where each table lies in the weights of `mel_bands`.
TURNS = 0  # three words for each of 64 angles, with the real part in the high half
WINDOW = TURNS + 3 * POINTS  # its first half
SINES = WINDOW + WINDOW_SAMPLES  # a quarter of a circle in 128 steps
PLACES = SINES + POINTS + 2  # where the first of every four points goes, before the FFT
WIDTHS = PLACES + POINTS // 4  # the bins in each stretch of the filter bank
INVERSES = WIDTHS + BANDS + 2  # for each number from 1 to 64, the inverse of its root
FALLING = INVERSES + 64
INVERSE_BITS = 10
FIRST_BIN = 5
ODD_SAMPLE = 17  # The library's window is one higher here than in its second half.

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
    """Writes a word for each band. The scratch holds the spectrum, and then a group."""
    tables = load_address(call, layout.CALL_WEIGHTS)
    points = load_address(call, layout.CALL_SCRATCH)
    squares = _apply_window(call, tables, points)
    if squares >> 30:
        shift = _shift_with_overflow(call, tables, points)
        factor = 8191
    else:
        shift = 15
        while squares:
            squares >>= 2
            shift -= 1
        factor = 8191 << shift
    _first_stage(points, factor)
    if NATIVE and parameter(call, UNROLLS_STAGES):
        for stage in unrolled(3):
            _later_stage(points, tables + TURNS, 16 << 2 * stage, 192 >> 2 * stage, True)
    else:
        for bits in range(0, 6, 2):
            _later_stage(points, tables + TURNS, 16 << bits, 192 >> bits, False)
    _to_energies(points, tables + SINES)
    _sum_bands(call, points, tables, shift)


@viper
def _signed_half(value: int) -> int:
    """The low 16 bits, as an int16."""
    return value << _SPARE_BITS + 32 * WIDE >> _SPARE_BITS + 32 * WIDE


@viper
def _apply_window(call: int, tables: int, points: int) -> int:
    """Stores the samples in the FFT's order. Returns the bits of their squares, or-ed together."""
    source = source_row(call, 0)
    weight = tables + WINDOW
    squares = 0
    step = 2
    places = tables + PLACES
    for _ in range(2):
        for place in range(places, places + WINDOW_SAMPLES // 16):
            point = points + 4 * ptr8(place)[0]
            pairs = source
            if source & 3:  # The caller's buffer may be unaligned.
                pairs = points + SPECTRUM_BYTES
                copy_bytes(pairs, source, GROUP_BYTES, 1)
            for pair_at in range(pairs, pairs + GROUP_BYTES, 4):
                pair = load_signed(pair_at, 0)
                sample = _signed_half(pair) * ptr16(weight)[0] >> WEIGHT_BITS
                ptr16(point)[0] = sample
                squares |= sample * sample
                weight += step
                sample = (pair >> 16) * ptr16(weight)[0] >> WEIGHT_BITS
                ptr16(point)[1] = sample
                squares |= sample * sample
                weight += step
                point += SPECTRUM_BYTES // 4
            source += GROUP_BYTES
        places += WINDOW_SAMPLES // 16
        step = -2
        weight -= 2
    empty = SPECTRUM_BYTES - 4  # The points after the last sample are every sixteenth.
    while empty > 0:
        ptr32(points + empty)[0] = 0
        empty -= 64
    if not parameter(call, IS_SIGNAL_OPS):
        source = source_row(call, 0) + 2 * ODD_SAMPLE
        sample = _signed_half(ptr8(source)[1] << 8 | ptr8(source)[0])
        sample = sample * (ptr16(tables + WINDOW)[ODD_SAMPLE] + 1) >> WEIGHT_BITS
        ptr16(points)[_place_of(ODD_SAMPLE, tables)] = sample
        squares |= sample * sample
    return squares


@viper
def _place_of(number: int, tables: int) -> int:
    return 2 * ptr8(tables + PLACES)[number >> 3] + (number & 6) * 64 + (number & 1)


@viper
def _shift_with_overflow(call: int, tables: int, points: int) -> int:
    """A sample is -32768, whose size overflows. The library ignores it, and the ops start again.

    The shift that follows may then overflow too, so it is done here.
    """
    loudest = 0
    for number in range(WINDOW_SAMPLES):
        sample = _signed_half(ptr16(points)[_place_of(number, tables)])
        if sample > loudest:
            loudest = sample
        elif sample + loudest < 0 and (parameter(call, IS_SIGNAL_OPS) or sample + _BIAS):
            loudest = _signed_half(0 - sample)
    shift = 0 if parameter(call, IS_SIGNAL_OPS) and not loudest else 15
    while loudest:
        loudest >>= 1
        shift -= 1
    left = SPECTRUM_BYTES
    while left:  # A counted loop would be unrolled, and this one is too rare for that.
        left -= 2
        ptr16(points + left)[0] = ptr16(points + left)[0] << shift
    return shift


@viper
def _scaled(point: int, index: int, factor: int, half: int) -> tuple[int, int]:
    pair = load_signed(point, index)
    return _signed_half(pair) * factor + half >> 15, (pair >> 16) * factor + half >> 15


@viper
def _first_stage(points: int, factor: int) -> None:
    """It has no turns and cannot overflow, so it adds up both parts of a point in one word."""
    half = nearby(_HALF)
    bias = nearby(_BIAS << 16 | _BIAS)
    for point in range(points, points + SPECTRUM_BYTES, 16):
        second = _scaled(point, 1, factor, half)
        fourth = _scaled(point, 3, factor, half)
        far = (second[1] + fourth[1] << 16) + second[0] + fourth[0]
        across = (fourth[0] - second[0] << 16) + second[1] - fourth[1]
        parts = _scaled(point, 2, factor, half)
        third = (parts[1] << 16) + parts[0]
        parts = _scaled(point, 0, factor, half)
        first = (parts[1] << 16) + parts[0] + bias
        near = first + third
        ptr32(point)[0] = near + far
        ptr32(point)[2] = near - far
        near = first - third
        ptr32(point)[1] = near + across
        ptr32(point)[3] = near - across


@viper
def _divided(value: int, bits: int, rounding: int) -> int:
    """The FFT divides by 2 or 4 as a product with 2**bits - 1. `rounding` takes the bias off."""
    return (value << bits) - value + rounding >> 15


@viper
def _turned(point: int, turns: int, index: int, rounding: int, half: int) -> tuple[int, int]:
    """A quarter of the point, turned."""
    real = _divided(ptr16(point)[0], 13, rounding)
    imaginary = _divided(ptr16(point)[1], 13, rounding)
    turn = load_signed(turns, index)
    cosine = turn >> 16
    sine = _signed_half(turn)
    if SLOW_MULTIPLY:  # Such a core also has few registers, and three products take fewer.
        shared = (real + imaginary) * cosine + half
        return shared - imaginary * (cosine + sine) >> 15, shared + real * (sine - cosine) >> 15
    return (
        real * cosine - imaginary * sine + half >> 15,
        real * sine + imaginary * cosine + half >> 15,
    )


@viper
def _later_stage(points: int, turns: int, stride: int, turns_step: int, is_fixed: bool) -> None:
    """Joins each four spectra, which are `stride` bytes long, into one."""
    half = nearby(_HALF)
    rounding = nearby(_HALF - 8191 * _BIAS)
    for first_point in range(points, points + stride, 4):
        if is_fixed:
            for point in range(first_point, first_point + SPECTRUM_BYTES, 4 * stride):
                _butterfly(point, stride, turns, rounding, half)
        else:
            point = first_point
            end = nearby(point + SPECTRUM_BYTES)
            while point != end:
                point = _butterfly(point, stride, turns, rounding, half)
        turns += turns_step


@viper
def _butterfly(point: int, stride: int, turns: int, rounding: int, half: int) -> int:
    """Joins four points, and returns the place after them."""
    point += stride
    second = _turned(point, turns, 0, rounding, half)
    point += stride
    fourth = _turned(point + stride, turns, 2, rounding, half)
    far = second[0] + fourth[0], second[1] + fourth[1]
    across = second[1] - fourth[1], fourth[0] - second[0]
    third = _turned(point, turns, 1, rounding, half)
    point -= stride + stride
    rounding += half << 16  # The first point keeps its bias, and passes it on to all four.
    real = _divided(ptr16(point)[0], 13, rounding)
    imaginary = _divided(ptr16(point)[1], 13, rounding)
    even = real + third[0], imaginary + third[1]
    odd = real - third[0], imaginary - third[1]
    ptr16(point)[0] = far[0] + even[0]
    ptr16(point)[1] = far[1] + even[1]
    point += stride
    ptr16(point)[0] = across[0] + odd[0]
    ptr16(point)[1] = across[1] + odd[1]
    point += stride
    ptr16(point)[0] = even[0] - far[0]
    ptr16(point)[1] = even[1] - far[1]
    point += stride
    ptr16(point)[0] = odd[0] - across[0]
    ptr16(point)[1] = odd[1] - across[1]
    return point + stride


@viper
def _to_energies(points: int, sines: int) -> None:
    """Untangles the even and odd samples' spectra, and leaves each bin's energy in its point."""
    half = nearby(_HALF)
    rounding = nearby(_HALF - 16383 * _BIAS)
    high = points + SPECTRUM_BYTES - 4 * FIRST_BIN
    cosines = sines + POINTS - 2 * FIRST_BIN
    sines += 2 * FIRST_BIN
    for low in range(points + 4 * FIRST_BIN, points + SPECTRUM_BYTES // 2 + 4, 4):
        real = _divided(ptr16(low)[0], 14, rounding)
        other = _divided(ptr16(high)[0], 14, rounding)
        even_real = real + other
        real -= other
        imaginary = _divided(ptr16(low)[1], 14, rounding)
        other = _divided(0 - ptr16(high)[1] & 0xFFFF, 14, rounding)
        even_imaginary = imaginary + other
        imaginary -= other
        sine = ptr16(sines)[0]
        cosine = ptr16(cosines)[0]
        odd_real = _overflowing(imaginary * cosine - real * sine + half)
        odd_imaginary = _overflowing(half - real * cosine - imaginary * sine)
        ptr32(low)[0] = _energy(even_real + odd_real, even_imaginary + odd_imaginary)
        ptr32(high)[0] = _energy(even_real - odd_real, odd_imaginary - even_imaginary)
        high -= 4
        sines += 2
        cosines -= 2


@viper
def _overflowing(product: int) -> int:
    """The product's whole part, as an int16."""
    return product << 1 + 32 * WIDE >> _SPARE_BITS + 32 * WIDE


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
    first = points + 4 * FIRST_BIN
    rise_high = 0
    rise_low = 0
    for stretch in range(BANDS + 1):
        total = 0
        high = 0
        low = 0
        last = first + 4 * ptr8(tables + WIDTHS)[stretch]
        for point in range(first, last, 4):
            energy = ptr32(point)[0]
            total += energy
            share = ptr16(weight)[0]
            high += (energy >> _LOW_BITS) * share
            low += energy * share
            weight += 2
        first = last
        low -= high << _LOW_BITS  # The bits that overflowed cancel.
        if stretch:
            ptr32(output)[stretch - 1] = (
                _root(rise_high + high, rise_low + low, tables + INVERSES) >> shift
            )
        rise_high = (total >> _LOW_BITS - WEIGHT_BITS) - high
        rise_low = ((total & (1 << _LOW_BITS - WEIGHT_BITS) - 1) << WEIGHT_BITS) - low
        if parameter(call, IS_SIGNAL_OPS):  # They round both of a bin's weights down.
            rise_low -= total


@viper
def _root(high: int, low: int, inverses: int) -> int:
    """The rounded square root of `high * 2**14 + low`, by steps that always fall short of it."""
    high += low >> _LOW_BITS
    low &= (1 << _LOW_BITS) - 1
    square = (high << _LOW_BITS) + low  # It may overflow, but its distance from a root's will not.
    top = high
    shift = _LOW_BITS // 2
    if high < 1 << 15:
        top = square
        shift = 0
    bits = 0
    while top >> 12:
        top >>= 6
        bits += 3
    while top >> 6:
        top >>= 2
        bits += 1
    inverse = ptr8(inverses)[top]
    root = top * inverse << bits >> INVERSE_BITS
    if shift:
        root = _closer(root, high, inverse, bits) << shift
    root = _closer(root, square, inverse, bits + shift)
    rest = square - root * root
    while rest > root:
        rest -= 2 * root + 1
        root += 1
    # The front end keeps the root of a 32-bit number within 16 bits.
    if root == 1 << 16 and rest < 0:
        root -= 1
    return root


@viper
def _closer(root: int, square: int, inverse: int, bits: int) -> int:
    """Newton's steps, with a slope that is a few percent too steep."""
    step = 1
    while step:
        step = (square - root * root >> bits) * inverse >> INVERSE_BITS + 1
        root += step
    return root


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
