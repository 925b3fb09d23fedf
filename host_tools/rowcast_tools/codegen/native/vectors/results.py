"""Stores a block's eight channels of each pixel, whatever the number of channels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import gcd

from ...expansion.builder import Builder
from ...expansion.tree import Expression
from ..library import intrinsic
from ..microkernels.base import stepping
from .writer import LANES, Writer, vectorised


@dataclass(frozen=True)
class Results:
    """Results that are not aligned go to a stash in the scratch first, and are copied from it."""

    pixels: int  # the most at once
    step: int  # bytes between pixels
    run: int  # the channels that lie side by side; a block never crosses from one run to the next

    @property
    def grain(self) -> int:
        return gcd(self.run, LANES)

    @property
    def stash_bytes(self) -> int:
        return 0 if self.grain == LANES else LANES * self.pixels

    @property
    def instructions(self) -> int:
        """For one block of one pixel."""
        return 1 if self.grain == LANES else 1 + 4 * min(LANES, self.run) // self.grain

    def each_pixel(
        self,
        code: Builder,
        make: Callable[..., int],
        operands: tuple[Expression, ...],
        target: Expression,
        channels: Expression,
        stash: Expression,
        pixels: Expression,
    ) -> None:
        """`make` takes a `Writer` and the operands, and returns the vector of a pixel's bytes.

        The first operand is a pointer that it must move on to the next pixel. `channels` are those
        left in the run.
        """
        direct = self.grain == LANES

        def write(writer: Writer, target: int, inputs: int, *others: int) -> None:
            with writer.repeat():
                result = make(writer, inputs, *others)
                writer.store(target, result, self.step if direct else LANES, "store8")

        vectorised(code, write, target if direct else stash, *operands, rounds=pixels)
        if not direct:
            count = code.settle(intrinsic("least", channels, LANES))
            with stepping(code, count, [(stash, self.grain), (target, self.grain)]) as pointers:
                vectorised(code, self._copy, *pointers, rounds=pixels)

    def _copy(self, writer: Writer, source: int, target: int) -> None:
        value = writer.selector.fresh()
        with writer.repeat():
            writer.selector.emit(f"load{self.grain}", (value,), (source,), 0)
            writer.advance(source, LANES)
            writer.selector.emit(f"store{self.grain}", (), (target, value), 0)
            writer.advance(target, self.step)
