"""How the lanes turn a camera's pixels into levels, with the arithmetic of `kernels/pixels.py`.

A level with its fraction needs all 16 bits, so the lanes hold it less `MIDDLE`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rowcast.kernels import pixels

from ....ir.layer import padded
from ....ir.ops.pixels import Pixels
from .rescaling import lane_image
from .writer import IMAGE_BYTES, LANES, VECTOR_BYTES, Writer

MIDDLE = 1 << 15
_RGB565_WIDTHS = (5, 6, 5)


class Plane(NamedTuple):
    """A byte or halfword of a pixel, which is gathered into a vector of its own."""

    offset: int
    size: int = 1
    is_paired: bool = False  # The offset counts from the first of each two pixels.


class Component(NamedTuple):
    """A level less `MIDDLE` is `(base + each field times its gain) >> shift`."""

    gains: tuple[tuple[int, int], ...]  # a field's number, and its gain
    base: int = -MIDDLE
    shift: int = 0


@dataclass(frozen=True)
class Colours:
    """The fields are the planes, except that RGB565's one plane has three, from its low bits up.

    The weights are a vector of numbers, four singles, and the lanes for each base that is large.
    """

    planes: tuple[Plane, ...]
    components: tuple[Component, ...]
    is_swapped: bool = False  # A halfword has its high byte first.
    clamps: bool = False

    @classmethod
    def of(cls, form: Pixels, channels: int) -> Colours | None:
        reader, whole = form.reader(channels), 1 << pixels.FRACTION_BITS
        planes = tuple(map(Plane, form.parts[: 1 if reader == "gray" else 3]))
        if reader in ("gray", "rgb888"):
            return cls(planes, tuple(Component(((at, whole),)) for at in range(len(planes))))
        if reader == "rgb888_gray":
            red, green, blue = pixels.LUMA  # Green's gain is too large for a halfword.
            gains = (0, red), (1, green // 2), (1, green - green // 2), (2, blue)
            return cls(planes, (Component(gains, -MIDDLE << 8, 8),))
        if reader == "yuv":
            chroma = (Plane(each, is_paired=True) for each in form.parts[1:])
            return cls((planes[0], *chroma), _from_yuv(form.video_range), clamps=True)
        if form.family != "rgb565":
            return None
        nudges = (0, pixels.RGB565_GREEN_NUDGE, 0)
        colours = tuple(
            Component(((2 - at, gain),), nudges[at] - MIDDLE)
            for at, gain in enumerate(pixels.RGB565_GAINS)
        )
        gray = (Component(tuple(enumerate(pixels.RGB565_LUMA[::-1]))),)
        return cls((Plane(0, 2),), colours if channels == 3 else gray, form.parts[0] == 0)

    @property
    def _numbers(self) -> list[int]:
        gains = [gain for each in self.components for _, gain in each.gains]
        bases = [each.base for each in self.components if not each.shift]
        return list(dict.fromkeys(gains + bases))

    @property
    def weights(self) -> bytes:
        singles = [1, *((1 << each) - 1 for each in _RGB565_WIDTHS[:2]), pixels.WHITE - MIDDLE]
        vectors = (np.array(each, "<i2").tobytes() for each in (self._numbers, singles))
        bases = np.repeat([each.base for each in self.components if each.shift], LANES)
        images = lane_image(bases).astype("<i2").tobytes() if bases.size else b""
        return b"".join(padded(each, VECTOR_BYTES) for each in vectors) + images

    @property
    def cycles(self) -> int:
        """To gather and convert one tap of eight pixels."""
        splitting = 8 + 3 * self.is_swapped if self.planes[0].size == 2 else 0
        sums = sum(len(each.gains) + 5 + 3 * bool(each.shift) for each in self.components)
        return (2 * LANES + 1) * len(self.planes) + splitting + sums

    def convert(self, writer: Writer, weights: int, scratch: int, taps: int, step: int) -> None:
        """Replaces each tap's planes with its components. The taps are `step` bytes apart."""
        images = writer.offset(weights, 2 * VECTOR_BYTES)
        numbers, is_packed = writer.load(weights), self.planes[0].size == 2
        one = writer.copies(weights, 6 if self.clamps else 2)
        masks = {each: writer.copies(weights) for each in _RGB565_WIDTHS[:2] if is_packed}
        white = writer.copies(weights) if self.clamps else None
        source, target = writer.offset(scratch), writer.offset(scratch)
        with writer.repeat(taps):
            fields = [writer.load(source, each) for each in _steps(len(self.planes), step)]
            fields = self._split(writer, fields[0], masks) if is_packed else fields
            image = writer.offset(images) if self.components[0].shift else 0
            steps = _steps(len(self.components), step)
            for (gains, base, shift), distance in zip(self.components, steps, strict=True):
                terms = [(fields[field], gain) for field, gain in gains]
                if shift:
                    writer.move_lanes("load", image, IMAGE_BYTES)
                else:
                    writer.do("clear_lanes")
                    terms.insert(0, (one, base))
                for values, factor in terms:
                    writer.do("lanes_by+", values, numbers, constant=self._numbers.index(factor))
                level = writer.make("take_lanes", writer.number(shift))  # It saturates at black.
                writer.store(
                    target, writer.make("least16", level, white) if white else level, distance
                )

    def _split(self, writer: Writer, rest: int, masks: dict[int, int]) -> list[int]:
        if self.is_swapped:
            high, rest = rest, writer.make("clear")
            writer.shuffle("unzip8", high, rest)
            writer.shuffle("zip8", rest, high)
        fields = []
        for width in _RGB565_WIDTHS[:-1]:
            writer.do("aim_right", writer.number(width))
            fields.append(writer.make("and128", rest, masks[width]))
            rest = writer.make("shift32", rest)
        return [*fields, writer.make("and128", rest, masks[_RGB565_WIDTHS[-1]])]


def _steps(vectors: int, step: int) -> list[int]:
    """A pointer's move after each of a tap's vectors."""
    return [*[VECTOR_BYTES] * (vectors - 1), step - VECTOR_BYTES * (vectors - 1)]


def _from_yuv(video_range: bool) -> tuple[Component, ...]:
    black, gain, red_v, green_u, green_v, blue_u = (
        pixels.YUV_VIDEO if video_range else pixels.YUV_FULL
    )
    chromas = ((2, red_v),), ((1, -green_u), (2, -green_v)), ((1, blue_u),)
    return tuple(
        Component(
            ((0, gain), *chroma),
            -black * gain - 128 * sum(each for _, each in chroma) - (MIDDLE << 4),
            4,
        )
        for chroma in chromas
    )
