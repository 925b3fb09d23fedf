"""A JPEG frame, and the op that decodes the part of it that is used."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rowcast import jpeg_layout
from rowcast.kernels import jpeg_pixels as arithmetic
from rowcast.kernels import jpeg_plan as fields

from ..layer import Layer, Target, aligned
from ..op import Op
from ..spans import Span
from ..tensors import Arrays, Int8Array, Int64Array, Tensor, Tensors, to_stored
from .elementwise import Frame
from .jpeg_coefficients import ZIGZAG, Component, read_components, standard_tables
from .pixels import levels


@dataclass(frozen=True)
class JpegFrame(Frame):
    """Its shape only says how much room a usual frame takes, since each has its own length."""

    label = "frame"

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        return values[0]


@dataclass(frozen=True)
class DecodeJpeg(Op):
    """The frame is halved `shrink` times, and the result starts at (`left`, `top`) of that.

    Colour is RGB at full scale. Reduced, each row's bytes are planes of Y, Cb and Cr, for
    `ScalePlanes`. Its rows are whole words, so they may end in a few columns of no meaning.
    """

    width: int
    height: int
    shrink: int = 0
    left: int = 0
    top: int = 0
    is_aimed: bool = False  # a warp says, for each frame, which part it needs
    label = "jpeg"
    reads_anywhere = True
    finishes_frame = True  # a fault may show only at the end, where a stream must be left too

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        # The hook brings the frame in. The sequencer only says where a buffer starts.
        return (Span(stride=0),)

    def _context(self, result: Tensor) -> int:
        """Colour at full scale blends its chroma with that of the pixels around."""
        return int(result.shape.channels == 3 and not self.shrink)

    def bursts(self, result: Tensor) -> range:
        side = 8 >> self.shrink  # A row of MCUs is one or two blocks tall.
        return range(-((self.top + self._context(result)) % side), result.shape.height, side)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        height, width, channels = result.shape
        components = read_components(to_stored(values[0]), self.width, self.height)
        window = np.s_[self.top : self.top + height, self.left : self.left + width]
        planes = [self._plane(each, components[0])[window] for each in components[:channels]]
        planes += [np.full_like(planes[0], 128)] * (channels - len(planes))
        if channels == 3 and not self.shrink:
            return levels(np.stack(arithmetic.to_colour(*planes), -1).clip(0, 255))
        padding = ((0, 0), (0, 0), (0, width - planes[0].shape[1]))
        return levels(np.pad(np.stack(planes, 1), padding)).reshape(result.shape)

    def _plane(self, component: Component, luma: Component) -> Int64Array:
        side = 8 >> self.shrink
        sparse = luma.down // component.down, luma.across // component.across
        height, width = (min(8, side * each) for each in sparse)
        blocks = component.blocks[..., :height, :width]
        for axis, bias, shift in (
            (2, arithmetic.COLUMN_BIAS, arithmetic.COLUMN_SHIFT),
            (3, arithmetic.ROW_BIAS, arithmetic.ROW_SHIFT),
        ):
            points = arithmetic.transform(tuple(np.moveaxis(blocks, axis, 0)), bias)
            blocks = (np.stack(points, axis).astype(np.int32) >> shift).astype(np.int64)
        plane: Int64Array = blocks.clip(0, 255).swapaxes(1, 2).reshape(len(blocks) * height, -1)
        if self.shrink or sparse == (1, 1):
            return plane
        for axis, (length, factor) in enumerate(
            zip((self.height, self.width), sparse, strict=True)
        ):
            positions = np.arange(length)
            near = positions // factor
            far = (near + (positions % 2 * 2 - 1) * (factor - 1)).clip(0, near[-1])
            plane = 3 * plane.take(near, axis) + plane.take(far, axis)
        return plane + 8 >> 4

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        height, width, channels = result.shape
        tile = 16 >> self.shrink
        context = self._context(result)
        band_left = max(0, self.left - context) // max(4, tile) * max(4, tile)
        right = min(self.left + width + context, self.width) if context else self.left + width
        stride = aligned(right - band_left, max(4, tile))
        parameters = {
            fields.JPEG_WIDTH: self.width,
            fields.JPEG_HEIGHT: self.height,
            fields.JPEG_SHRINK: self.shrink,
            fields.JPEG_LEFT: self.left,
            fields.JPEG_TOP: self.top,
            fields.JPEG_BAND_LEFT: band_left,
            fields.JPEG_BAND_WIDTH: stride,
            fields.JPEG_STANDARD_BYTES: len(standard_tables()),
            fields.JPEG_IS_AIMED: int(self.is_aimed),
        }
        chroma_bytes = (channels // 2 - context) * jpeg_layout.COEFFICIENT_BYTES
        band_bytes = channels * (tile + context) * stride
        work = 2 * self.width * self.height + 10 * height * width * channels
        return Layer(
            "decode_jpeg",
            parameters,
            bytes(4 * place for place in ZIGZAG) + standard_tables(),
            scratch_bytes=jpeg_layout.COMMON_BYTES + chroma_bytes + band_bytes,
            keeps_scratch="frame",
            hook="jpeg",
            cycles=int(work * target.cycles_per_mac),
        )
