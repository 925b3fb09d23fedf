"""Ways to put several channels' weights in each factor of a multiplication.

A word of sums then holds several lanes. Each lane is wide enough for the whole sum of its channel,
whatever the inputs, so the lanes are taken apart only once, at the end. Two lanes that wide do not
fit a word, so some channels are cut up and shared among words.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ....ir.tensors import Int64Array
from ....targets.isa.base import Isa
from ....targets.isa.operators import wrap
from ...expansion.builder import Builder
from ...expansion.tree import Expression
from ..library import held, intrinsic

WORD_BITS = 32
NARROWEST_LANE = 17  # in a chain, which needs a lane to be longer than the rest of its word
_BYTES = 1 << np.arange(0, WORD_BITS, 8)

Sums = Iterator[tuple[int, Expression]]  # each sum, after the number of its channel


@dataclass(frozen=True, kw_only=True)
class Packing(ABC):
    """How one group of channels is stored. A block of weights holds one or more groups."""

    channels: int
    bits: int  # in a lane
    lift: ClassVar[int] = 128  # added to each weight, so that it is stored with no sign
    is_signed: ClassVar[bool] = False  # if not, each lane starts high enough to stay positive
    unpacking_cycles: ClassVar[int]  # to make the factors from one stored word
    splitting_cycles: ClassVar[float] = 4.2  # for each channel

    @property
    @abstractmethod
    def places(self) -> Int64Array:
        """For each factor and channel, the power of two that the weight is multiplied by, or 0."""

    @property
    @abstractmethod
    def stored_places(self) -> Int64Array:
        """The same for each stored word."""

    @abstractmethod
    def factors(self, code: Builder, word: Expression) -> Iterator[Expression]:
        """The factors that one stored word gives."""

    @abstractmethod
    def split(self, code: Builder, totals: Sequence[Expression]) -> Sums:
        """Takes the factors' totals apart. The channels come in any order."""


def splits_chains(isa: Isa) -> bool:
    """Whether the core has the shifts that take a chain apart."""
    return isa.takes(">>>i", WORD_BITS - 1)


class _Link(NamedTuple):
    """What one word of a chain holds above its whole lane. A channel is None if there is none."""

    continued: int | None  # the channel whose next bits come first
    known_bits: int  # how many bits of that channel the earlier words gave
    begun: int | None  # the channel whose lowest bits lie at the top


@dataclass(frozen=True, kw_only=True)
class Chain(Packing):
    """Each factor has one whole lane. The bits above it carry further lanes from word to word.

    It stores the factors as they are, which takes the most bytes and the fewest cycles.
    """

    lift = 0
    unpacking_cycles = 0

    def _links(self) -> Iterator[_Link]:
        words, free = -(-self.channels * self.bits // WORD_BITS), WORD_BITS - self.bits
        waiting, continued, known = iter(range(words, self.channels)), None, 0
        for _ in range(words):
            needed = 0 if continued is None else self.bits - known
            begun = next(waiting, None) if needed < free else None
            yield _Link(continued, known, begun)
            continued, known = (
                (continued, known + free) if needed > free else (begun, free - needed)
            )

    def _begun_at(self, link: _Link) -> int:
        return self.bits if link.continued is None else 2 * self.bits - link.known_bits

    @property
    def places(self) -> Int64Array:
        links = list(self._links())
        places = np.eye(len(links), self.channels, dtype=np.int64)
        for row, link in zip(places, links, strict=True):
            if link.continued is not None:
                row[link.continued] = 1 << self.bits - link.known_bits
            if link.begun is not None:
                row[link.begun] = 1 << self._begun_at(link)
        return places

    @property
    def stored_places(self) -> Int64Array:
        return self.places

    def factors(self, code: Builder, word: Expression) -> Iterator[Expression]:
        yield word

    def split(self, code: Builder, totals: Sequence[Expression]) -> Sums:
        mask = held(code, (1 << self.bits) - 1)
        known: Expression = 0  # the lowest bits of the channel that is under way
        for channel, (link, total) in enumerate(zip(self._links(), totals, strict=True)):
            if link.continued is None:
                yield channel, total & mask
            else:
                shift = self.bits - link.known_bits
                whole = code.settle(total - (known << shift) & mask)
                total = code.settle(total - whole)
                yield channel, whole
                known = code.settle(intrinsic(">>>", total, shift))
                if shift + self.bits <= WORD_BITS:
                    yield link.continued, known if link.begun is None else known & mask
            if link.begun is not None:
                known = code.settle(intrinsic(">>>", total, self._begun_at(link)))


@dataclass(frozen=True, kw_only=True)
class Triple(Chain):
    """A chain of three channels, whose two factors are a mask and a shift of one stored word."""

    channels: int = 3
    bits: int = 21
    lift = 128
    unpacking_cycles = 2

    @property
    def stored_places(self) -> Int64Array:
        return np.array([[1, 1 << 11, 1 << 21]])

    def factors(self, code: Builder, word: Expression) -> Iterator[Expression]:
        yield word & (255 << 21 | 255)
        yield intrinsic(">>>", word, 11)


@dataclass(frozen=True, kw_only=True)
class Quad(Chain):
    """A chain of four channels, stored as plain bytes."""

    channels: int = 4
    bits: int = 24
    lift = 128
    unpacking_cycles = 4

    @property
    def stored_places(self) -> Int64Array:
        return _BYTES[None]

    def factors(self, code: Builder, word: Expression) -> Iterator[Expression]:
        yield word & wrap(0xFF0000FF)
        yield intrinsic(">>>", word, 8) & 0xFF00FF
        yield intrinsic(">>>", word, 16)


@dataclass(frozen=True, kw_only=True)
class MirroredQuad(Packing):
    """Four plain bytes, for a core that can reverse them in one instruction.

    The factors are the word, its mirror image and its top half. Their lanes overlap, but the
    three totals still fix all four sums to 24 bits.
    """

    channels: int = 4
    bits: int = 24
    is_signed = True
    unpacking_cycles = 2
    splitting_cycles = 5.5

    @property
    def places(self) -> Int64Array:
        return np.array([_BYTES, _BYTES[::-1], _BYTES >> 16])

    @property
    def stored_places(self) -> Int64Array:
        return _BYTES[None]

    def factors(self, code: Builder, word: Expression) -> Iterator[Expression]:
        yield from (word, intrinsic("reverse", word), intrinsic(">>>", word, 16))

    def split(self, code: Builder, totals: Sequence[Expression]) -> Sums:
        """With sums a, b, c and d, each comment gives a value modulo 2**32."""
        forward, backward, upper = totals

        def cleared(value: Expression) -> Expression:
            """Divides by 1 - 2**16, which modulo 2**32 is to multiply by 1 + 2**16."""
            value = code.settle(value)
            result: Expression = code.settle(value + (value << 16))
            return result

        lower = code.settle(forward - (upper << 16))  # a + (b << 8)
        raised = cleared(upper - (backward << 8) << 8)  # c << 8
        rest = code.settle(backward - raised)
        third = code.settle(raised >> 8)
        fourth = code.settle(upper - third >> 8)
        rest = code.settle(rest - fourth)  # (b << 16) + (a << 24)
        yield from ((2, third), (3, fourth))
        first = code.settle(cleared((lower << 8) - rest) >> 8)
        yield from ((1, lower - first >> 8), (0, first))
