"""What passes from one stage of the compiler to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from .graph import Graph
from .layer import Layer


@dataclass(frozen=True)
class Program:
    """A graph, and what the stages so far want the bundle to say besides."""

    graph: Graph
    labels: Sequence[str] = ()
    manifest: Mapping[str, Any] = field(default_factory=dict)  # for the board
    report: Mapping[str, Any] = field(default_factory=dict)  # for the host
    modules: tuple[str, ...] = ()  # optional board modules that it needs, whose heap counts
    slides: bool = False  # along an endless signal, so its rings must last from hop to hop


@dataclass(frozen=True)
class Code:
    """The machine code for a network's layers."""

    modules: tuple[bytes, ...]  # every .mpy file that the board loads for it
    section: bytes = b""
    manifest: Mapping[str, Any] = field(default_factory=dict)
    report: Mapping[str, Any] = field(default_factory=dict)


class Backend(Protocol):
    """One way to run kernels. Neither method depends on the plan."""

    def lower(self, graph: Graph) -> list[Layer]: ...

    def link(self, graph: Graph, layers: Sequence[Layer]) -> Code: ...
