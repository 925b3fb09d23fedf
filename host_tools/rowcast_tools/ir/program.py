"""What passes from one stage of the compiler to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from .graph import Graph
from .heads import Decoder
from .layer import Fold, Layer
from .manifest import NativeManifest, SelfTest
from .report import FramesReport, QuantizationReport, RegionReport
from .tensors import Int8Array


class Warp(NamedTuple):
    """A crop, zoom and turn that the caller sets at run time."""

    plan: Mapping[str, Any]  # the JSON that `rowcast.warp` reads
    upper_rows: int  # the rows at the top of the frame that stay in the arena
    cache_lines: int
    state_bytes: int
    reads_in_order: bool  # until the caller aims it, it can read a stream that cannot seek


class Signal(NamedTuple):
    """An endless source. Each hop of new rows gives one more output."""

    hop_rows: int
    steady_row: int
    slides: bool  # its rings last from hop to hop; otherwise the whole model runs on each hop


class OwnPixels(NamedTuple):
    """The pixels that a model's metadata asks for. The fields are the options of those names."""

    pixel_range: tuple[float, float]
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    is_bgr: bool = False


@dataclass(frozen=True)
class Program:
    """A graph, and what the stages so far have learned about it."""

    graph: Graph
    # Reading the model sets these.
    labels: Sequence[str] = ()
    inexact: Sequence[str] = ()  # why its results may not be TFLite Micro's, bit for bit
    quantization: QuantizationReport | None = None
    typical_inputs: Sequence[Int8Array] = ()  # the input node's values for a few samples
    own_pixels: OwnPixels | None = None
    decoder: Decoder | None = None  # the options may add to it, or name another
    # Attaching the camera sets these.
    frames: FramesReport | None = None
    view: Sequence[float] = ()  # the picture's size, then its affine map to the frame
    camera_is_bgr: bool = False  # the tapped picture has blue first
    warp: Warp | None = None
    # Selecting the outputs sets these.
    taps: Mapping[str, int] = field(default_factory=dict)  # each one's number among the outputs
    by_rows: Sequence[int] = ()  # the outputs that go to a callback, row by row
    regions: Sequence[RegionReport] = ()
    signal: Signal | None = None
    # This comes last, since it covers every output.
    self_test: SelfTest | None = None

    @property
    def slides(self) -> bool:
        return self.signal is not None and self.signal.slides


@dataclass(frozen=True)
class Code:
    """What runs a network's layers. Viper kernels have only `modules`."""

    modules: tuple[bytes, ...]  # every .mpy file that the board loads for it
    native: NativeManifest | None = None  # its `code_bytes` waits for the plan
    style: str = ""


class Backend(Protocol):
    """One way to run kernels. No method depends on the plan."""

    @property
    def is_last_resort(self) -> bool:
        """Whether it is several times slower than the board's others, for a smaller scratch."""

    def lower(self, graph: Graph) -> list[Layer]: ...

    def fold(self, fold: Fold) -> Layer | None:
        """One layer that does the work of two that it has lowered, if it can make one."""

    def link(self, layers: Sequence[Layer]) -> Code: ...
