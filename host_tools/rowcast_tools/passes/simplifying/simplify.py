"""Runs the simplifying passes in order."""

from __future__ import annotations

from collections.abc import Collection

from ...ir.graph import Graph
from .channels import without_unused_channels
from .columns import with_merged_windows
from .fusing import fused
from .taps import without_unused_taps


def simplified(graph: Graph, named: Collection[int] = ()) -> Graph:
    """The nodes in `named` remain nodes of their own, as those of the outputs do."""
    graph = without_unused_channels(without_unused_taps(graph))
    return with_merged_windows(fused(graph, named), named)
