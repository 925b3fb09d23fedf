"""Pools that take a row at a time. The lanes keep the totals, and scalar code finishes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rowcast import layout
from rowcast.kernels import pooling
from rowcast.kernels.memory import source_row

from ....ir.layer import Layer, aligned
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..layers import NativeLayer
from .writer import LANES, VECTOR_BYTES, Writer, vectorised

_MOST_COLUMNS = 128  # of bytes whose sum fits a signed halfword


@dataclass(frozen=True)
class Totals:
    kind: str  # a key of `pooling.POOLS`
    length: int
    columns: int

    @generator
    def include_row(self, code: Builder, call: Expression, totals: Expression, *_: Any) -> None:
        vectorised(code, self._row, totals, code.call(source_row, call, 0))

    def _row(self, writer: Writer, totals: int, source: int) -> None:
        verb = "most" if self.kind == "max_pool" else "add"

        def block(count: int) -> None:
            cursor, found = writer.offset(source), writer.make("clear")
            last, step = writer.number(count - 1), writer.number(self.length - count + 1)
            with writer.repeat(self.columns):
                writer.do(f"{verb}16", found, writer.widened(cursor, step, last), writes=[found])
            before = writer.load(totals), writer.load(totals, -VECTOR_BYTES)
            upper = writer.make("clear")
            writer.shuffle("zip16", found, upper)
            for pair in zip(before, (found, upper), strict=True):
                writer.store(totals, writer.make(f"{verb}32", *pair), VECTOR_BYTES)
            writer.advance(source, LANES)

        whole, rest = divmod(self.length, LANES)
        if whole:
            with writer.repeat(whole):
                block(LANES)
        if rest:
            block(rest)


@generator
def vector_totals(code: Builder, call: Expression, microkernel: Totals) -> None:
    code.call(pooling.accumulate, call, microkernel.include_row, *pooling.POOLS[microkernel.kind])


def totals_layer(scalar: Layer, length: int) -> NativeLayer | None:
    """`length` is that of a result row."""
    rows, columns = (scalar.parameters[each] for each in (layout.NODE_ROWS, layout.WINDOW_COLUMNS))
    if columns > _MOST_COLUMNS:
        return None
    kernel = Totals(scalar.kernel.removeprefix("running_"), length, columns)
    return NativeLayer(
        "vector_totals",
        scalar.parameters,
        scalar.weights,
        scratch_bytes=4 * aligned(length, LANES),
        keeps_scratch=scalar.keeps_scratch,
        alignment=VECTOR_BYTES,
        cycles=rows * (20 + -(-length // LANES) * (14 + 6 * columns)) + 20 * length,
        arguments=(("microkernel", kernel),),
    )
