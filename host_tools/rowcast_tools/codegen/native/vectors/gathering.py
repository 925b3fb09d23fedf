"""What the microkernels of `vector_convolve` share: how they pack patches and walk blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from rowcast import layout

from ....ir.layer import ConvolutionSpec
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..layers import NativeLayer
from ..library import intrinsic
from ..microkernels.base import stepping
from .rescaling import Lines, Range, Rescaler, lines_of
from .results import Results
from .writer import LANES, VECTOR_BYTES, Writer, vectorised

_MOST_PIXELS = 24
_CACHED_BYTES = 16384


@dataclass(frozen=True)
class PatchMicrokernel(ABC):
    """The scratch has the patches, spare room, the stash, and room to line up a run."""

    pixels: int
    rows: int
    run: int  # the inputs under one row of a window
    outputs: int  # of one group
    step: int  # bytes between output pixels
    rescaler: Rescaler
    input_bytes: ClassVar[int]  # in a patch
    spare_bytes: ClassVar[int]

    @property
    @abstractmethod
    def run_bytes(self) -> int: ...

    @property
    @abstractmethod
    def block_bytes(self) -> int: ...

    @abstractmethod
    def sum_cycles(self, channels: int) -> int:
        """For one pixel of a block with that many channels, up to their rescaling."""

    @abstractmethod
    def blocks(self, spec: ConvolutionSpec, lines: Lines) -> Sequence[NDArray[np.integer]]:
        """The parts of the weights, each with a first axis of blocks."""

    @abstractmethod
    def constant(self, writer: Writer, target: int) -> int | None:
        """Makes any vector that `keep` needs. It may overwrite a patch's first bytes."""

    @abstractmethod
    def keep(
        self, writer: Writer, target: int, values: int, count: int, step: int, constant: int | None
    ) -> None:
        """Stores `count` inputs, or more, in a patch."""

    @abstractmethod
    def pixel(self, writer: Writer, patch: int, block: int, spare: int, *channels: int) -> int:
        """It is told its block's channels, in a register, if `counts_channels`."""

    @property
    def counts_channels(self) -> bool:
        return False

    @property
    def patch_bytes(self) -> int:
        return self.rows * self.run_bytes + VECTOR_BYTES - 1 & -VECTOR_BYTES

    @property
    def results(self) -> Results:
        return Results(self.pixels, self.step, self.outputs)

    @property
    def line_offset(self) -> int:
        return self.pixels * self.patch_bytes + self.spare_bytes + self.results.stash_bytes

    @property
    def group_bytes(self) -> int:
        return -(-self.outputs // LANES) * self.block_bytes

    @generator
    def pack(
        self,
        code: Builder,
        target: Expression,
        source: Expression,
        step: Expression,
        pixels: Expression,
    ) -> None:
        vectorised(code, self._pack, target, source, step - (self.run - 1), rounds=pixels)

    def _pack(self, writer: Writer, target: int, source: int, skip: int) -> None:
        """Copies a run for each pixel, from any address. The last load is of its last byte."""
        constant, stride = self.constant(writer, target), VECTOR_BYTES * self.input_bytes
        whole, last = divmod(self.run - 1, VECTOR_BYTES)
        with writer.repeat():
            early = writer.load(source, VECTOR_BYTES if whole else last, "load16_aiming")
            late = writer.vector()

            def copy(count: int = VECTOR_BYTES, step: int = stride) -> None:
                values = writer.vector()
                writer.do("join_on", early, late, writes=[values, early])
                self.keep(writer, target, values, count, step, constant)

            if whole > 1:
                with writer.repeat(whole - 1):
                    writer.load(source, into=late)
                    copy()
            if whole:
                writer.load(source, last, into=late)
                copy()
            writer.do("load16_by", source, skip, writes=[late, source])
            copy(last + 1, self.patch_bytes - whole * stride)

    @generator
    def multiply(
        self,
        code: Builder,
        patch: Expression,
        weights: Expression,
        channels: Expression,
        pixel: Expression,
        pixels: Expression,
    ) -> None:
        spare = code.settle(patch + self.pixels * self.patch_bytes)
        end = code.settle(pixel + channels)
        size = channels + (LANES - 1) & -LANES if self.outputs % LANES else channels
        size = LANES if self.outputs <= LANES else size
        with stepping(code, size, [(pixel, LANES), (weights, self.block_bytes)]) as (target, block):
            counted = [intrinsic("least", end - target, LANES)] * self.counts_channels
            operands, stash = (patch, block, spare, *counted), spare + self.spare_bytes
            self.results.each_pixel(code, self.pixel, operands, target, end - target, stash, pixels)


def _is_scattered(spec: ConvolutionSpec) -> bool:
    return spec.groups > 1 or spec.window.columns.extent != spec.window.columns.taps


def _row_cycles(spec: ConvolutionSpec, kernel: PatchMicrokernel) -> tuple[float, float]:
    """The cycles to gather the patches of one row of one group, and to multiply them."""
    width, columns = spec.result.width, spec.window.columns
    patches, inputs = -(-width // kernel.pixels), spec.source.channels // spec.groups
    lefts = np.arange(width) * columns.stride - columns.padding
    lined = int(np.sum((lefts < 0) | (lefts + columns.extent > spec.source.width)))
    lined = width if _is_scattered(spec) else lined
    lining = 25 + columns.taps * (10 + inputs * (4 if inputs % 4 else 1))
    packing = 4 + (4 + kernel.input_bytes) * -(-kernel.run // VECTOR_BYTES)
    gathering = kernel.rows * (patches * 25 + lined * lining + width * packing)
    blocks = [min(LANES, kernel.outputs - at) for at in range(0, kernel.outputs, LANES)]
    finishing = kernel.rescaler.instructions + kernel.results.cycles
    pixel = sum(kernel.sum_cycles(each) + finishing for each in blocks)
    return gathering, patches * (20 + len(blocks) * 12) + width * pixel


def patch_layer(
    kind: type[PatchMicrokernel], spec: ConvolutionSpec, scratch_bytes: int
) -> NativeLayer | None:
    """It takes as many pixels at once as have their patches in about `scratch_bytes`."""
    if (lines := lines_of(spec.scaling)) is None:
        return None
    (channels, depth), rows, limits = (
        spec.weights.shape,
        spec.window.rows.taps,
        Range.of(spec.parameters),
    )
    outputs, groups = channels // spec.groups, spec.groups
    kernel = kind(1, rows, depth // rows, outputs, channels, Rescaler.of(lines, limits))

    # Large weights are read as seldom as can be, for they may have to cross a slow bus each time.
    scratch_bytes *= 2 if spec.weights.size > _CACHED_BYTES else 1
    most = min(max(1, scratch_bytes // kernel.patch_bytes), _MOST_PIXELS)
    kernel = replace(kernel, pixels=-(-spec.result.width // -(-spec.result.width // most)))

    packed = np.hstack(
        [each.reshape(len(each), -1).view(np.uint8) for each in kernel.blocks(spec, lines)]
    )
    gathering, rest = (groups * spec.result.height * each for each in _row_cycles(spec, kernel))
    lines_up = _is_scattered(spec) or spec.parameters[layout.WINDOW_PADDED]
    return NativeLayer(
        "vector_convolve",
        {
            **spec.parameters,
            layout.CONV_GROUP_INPUTS: spec.source.channels // groups,
            layout.CONV_GROUP_OUTPUTS: outputs,
        },
        packed.tobytes(),
        block_channels=outputs if groups > 1 else LANES,
        block_bytes=kernel.group_bytes if groups > 1 else kernel.block_bytes,
        scratch_bytes=kernel.line_offset + kernel.run * lines_up,
        alignment=VECTOR_BYTES,
        cycles=int(gathering + rest),
        cycles_per_pass=0 if groups > 1 else int(gathering),
        arguments=(("microkernel", kernel),),
    )
