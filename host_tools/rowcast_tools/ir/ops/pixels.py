"""How a source's bytes hold its pixels, and the same arithmetic as `rowcast.kernels.pixels`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels import pixels

from ..tensors import STORED_OFFSET, Int8Array, Int64Array


def stored(values: Int8Array) -> Int64Array:
    """The bytes, 0 to 255, that hold these int8 values on the board."""
    return values.astype(np.int64) + STORED_OFFSET


def levels(values: NDArray[np.integer]) -> Int8Array:
    """The opposite of `stored`."""
    return (values.astype(np.int64) - STORED_OFFSET).astype(np.int8)


@cache
def _rgb565_table(channels: int) -> Int64Array:
    word = np.arange(1 << 16)
    fields = np.stack([word >> 11, word >> 5 & 63, word & 31], -1)
    if channels == 3:
        return np.asarray(fields * pixels.RGB565_GAINS + (0, pixels.RGB565_GREEN_NUDGE, 0))
    return np.asarray(fields @ pixels.RGB565_LUMA, np.int64)[:, None]


@dataclass(frozen=True)
class Pixels:
    """A pixel format. `size` is the bytes of one pixel, and `parts` says where its parts lie.

    Those are the byte offsets of grey; of R, G and B; of RGB565's high and low byte; or of Y, U
    and V. For Bayer they are the column and row of the first red pixel.
    """

    family: str
    size: int
    parts: tuple[int, ...]
    video_range: bool = False

    @property
    def margin(self) -> int:
        """The rows that it reads above and below a pixel."""
        return int(self.family == "bayer")

    def reader(self, channels: int) -> str:
        """The name of the reader that gives that many channels."""
        if self.family == "gray" or (self.family == "yuv" and channels == 1):
            return "gray"
        return self.family if channels == 3 else f"{self.family}_gray"

    def parameters(self, width: int) -> dict[int, int]:
        parts = (width - 1, *self.parts) if self.family == "bayer" else self.parts
        return {
            pixels.PIXEL_BYTES: self.size,
            pixels.PIXEL_VIDEO_RANGE: int(self.video_range),
            **dict(enumerate(parts, pixels.PIXEL_FIRST)),
        }

    def read(self, source: Int64Array, channels: int) -> Int64Array:
        """Every pixel of the stored bytes, with 8 bits of fraction."""
        reader = self.reader(channels)
        if reader == "gray":
            return source[..., self.parts[:1] * channels] << pixels.FRACTION_BITS
        if reader == "yuv":
            return self._from_yuv(source)
        if self.family == "rgb565":
            words = source[..., self.parts[0]] << 8 | source[..., self.parts[1]]
            return np.asarray(_rgb565_table(channels)[words])
        if self.family == "bayer":
            colours = self._demosaic(source[..., 0])
        else:
            colours = source[..., self.parts] << pixels.FRACTION_BITS
        return colours if channels == 3 else (colours @ pixels.LUMA >> 16)[..., None]

    def _from_yuv(self, source: Int64Array) -> Int64Array:
        matrix = pixels.YUV_VIDEO if self.video_range else pixels.YUV_FULL
        black, gain, red_v, green_u, green_v, blue_u = matrix
        pairs = source.reshape(len(source), -1, 4).repeat(2, axis=1)
        y = (source[..., self.parts[0]] - black) * gain
        u, v = (pairs[..., part] - 128 for part in self.parts[1:])
        colours = np.stack([y + v * red_v, y - u * green_u - v * green_v, y + u * blue_u], -1)
        return np.asarray(np.clip(colours >> 4, 0, pixels.WHITE))

    def _demosaic(self, sites: Int64Array) -> Int64Array:
        around = np.pad(sites, 1, "reflect")
        sideways = around[:, :-2] + around[:, 2:]
        across, corners = sideways[1:-1], sideways[:-2] + sideways[2:]
        down = around[:-2, 1:-1] + around[2:, 1:-1]
        y, x = np.indices(sites.shape)
        blue_row = (y ^ self.parts[1]) & 1
        green = (x ^ self.parts[0]) & 1 ^ blue_row
        quarters = np.where(
            green, [2 * across, 4 * sites, 2 * down], [4 * sites, across + down, corners]
        )
        return np.moveaxis(np.where(blue_row, quarters[::-1], quarters), 0, -1) << 6


GRAY = Pixels("gray", 1, (0,))
RGB = Pixels("rgb888", 3, (0, 1, 2))
