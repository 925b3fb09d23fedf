"""Slides a window over a source of another size, under the padding rule of the model's file."""

from __future__ import annotations

from dataclasses import replace

from ...errors import RowcastError
from ...ir.graph import Graph, Node
from ...ir.ops.windows import WindowOp
from ...ir.spans import Padding, Span, Window
from ...ir.tensors import Shape


def slid(graph: Graph, node: Node, op: WindowOp, source: Shape) -> tuple[Window, int, int]:
    """The node's window over that source, and the height and width of its result."""
    spans = [op.window.rows, op.window.columns]
    old = graph.source_tensors(node)[0].shape
    if _closes_classifier(graph, node, op, old):
        spans = [replace(span, rule=Padding("whole")) for span in spans]
    for span, before, now in zip(spans, old, source, strict=False):
        if span.rule.mode == "tied" and before != now:
            raise RowcastError(
                f"Layer {node.name!r} ({op.label}) is tied to the model's own size. "
                "Use a fully convolutional model, or leave --input-size out."
            )
    (rows, height), (columns, width) = map(_along, spans, old, node.tensor.shape, source)
    return Window(rows, columns), height, width


def _along(span: Span, before: int, made: int, now: int) -> tuple[Span, int]:
    """One axis had `before` inputs and `made` results. Gives its span and results for `now`."""
    if now == before:
        return span, made
    if span.rule.mode == "whole":
        return replace(span, taps=now, stride=1), 1
    first, last = span.rule.amounts(span, now)
    return replace(span, padding=first), span.outputs(first + now + last)


def _closes_classifier(graph: Graph, node: Node, op: WindowOp, source: Shape) -> bool:
    """Whether it is a pool of the whole map, and the model needs its result to be one pixel.

    Some exporters write a global pool so. As a sliding window it would suit no other size.
    """
    later = graph.nodes[graph.nodes.index(node) + 1 :]
    return (
        op.may_be_global
        and node.tensor.shape[:2] == (1, 1)
        and (op.window.rows.taps, op.window.columns.taps) == source[:2]
        and all(len(port.shape) <= 2 for port in graph.outputs)
        and not any(isinstance(each.op, WindowOp) and each.op.may_be_global for each in later)
    )
