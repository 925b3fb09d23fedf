"""Stores a block's eight channels of each pixel, whatever the number of channels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ...expansion import tree
from ...expansion.builder import Builder
from ...expansion.tree import Expression
from .writer import LANES, Writer, vectorised


@dataclass(frozen=True)
class Results:
    """If a run ends in a short block, that goes to a stash in the scratch, and is copied on."""

    pixels: int  # the most at once
    step: int  # bytes between pixels
    run: int  # the channels that lie side by side; a block never crosses from one run to the next

    @property
    def _short(self) -> int:
        """The channels of a short block that follows whole ones."""
        return self.run % LANES * (self.run > LANES)

    @property
    def stash_bytes(self) -> int:
        return LANES * self.pixels * bool(self._short)

    @property
    def cycles(self) -> int:
        """For one block of one pixel."""
        return 1 if not self.run % LANES else 7 + 10 * bool(self._short) * LANES // self.run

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

        def aligned(writer: Writer, target: int, *operands: int) -> None:
            with writer.repeat():
                writer.store(target, make(writer, *operands), self.step, "store8")

        def anywhere(writer: Writer, target: int, step: int, *operands: int) -> None:
            with writer.repeat():
                writer.store_bytes(target, make(writer, *operands), min(self.run, LANES))
                writer.selector.emit("+", (target,), (target, step))

        if not self.run % LANES:
            vectorised(code, aligned, target, *operands, rounds=pixels)
            return
        place, step = code.variable(target), code.variable(self.step)
        is_short = tree.binary("<", code.settle(channels), LANES) if self._short else 0
        with code.when(is_short):
            code.assign(place, stash)
            code.assign(step, LANES)
        vectorised(code, anywhere, place, step, *operands, rounds=pixels)
        if self._short:
            with code.when(is_short):
                vectorised(code, self._copy, stash, target, rounds=pixels)

    def _copy(self, writer: Writer, source: int, target: int) -> None:
        words = [writer.selector.fresh() for _ in range(0, self._short, 4)]
        with writer.repeat():
            for index, word in enumerate(words):
                writer.selector.emit("load4", (word,), (source,), 4 * index)
            writer.advance(source, LANES)
            writer.store_words(target, words, self._short)
            writer.advance(target, self.step)
