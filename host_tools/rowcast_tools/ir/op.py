"""The contract that every op fulfils. The compiler's stages know nothing else about an op."""

from __future__ import annotations

from abc import ABC, abstractmethod

from .layer import Layer, Target
from .spans import Span, Window
from .tensors import Arrays, Int8Array, Shape, Tensor, Tensors


class Op(ABC):
    """One operation: what it reads, what it computes, and which kernel runs it."""

    # It reads the frame anywhere, given the first row's address. So the frame must be a buffer.
    reads_anywhere = False
    # It has work to do at the end of a frame, so it makes every row, even those that nothing reads.
    finishes_frame = False
    # Its result is a ring within its state, which readers use in place. It takes no arena.
    lies_in_state = False
    # It keeps a value for its last source to give in the next run, so it needs no reader.
    feeds_back = False

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    @property
    def has_alike_channels(self) -> bool:
        """Whether its channels differ only in their weights, and all read its one source alike.

        Its kernel then needs a pass's first channel only to find where the results go.
        """
        return False

    @abstractmethod
    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        """The whole result in numpy, exactly as the kernel must compute it."""

    @abstractmethod
    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        """The kernel, parameters and packed weights that run this op."""

    def macs(self, result: Tensor) -> int:
        return 0

    def windows(self, sources: Tensors, result: Tensor) -> tuple[Window, ...] | None:
        """The rows and columns of each source that one result pixel reads.

        An op with windows does the same everywhere, so it can be tiled, cropped, resized and slid
        along a signal. None means that it is always run whole, at the model's own size.
        """
        return None

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        """The rows of each source that one unit reads."""
        windows = self.windows(sources, result) or (Window(),) * len(sources)
        return tuple(window.rows for window in windows)

    def units(self, sources: Tensors, result: Tensor) -> int:
        """Its kernel's calls: one per row, or more if it accumulates its only row over several."""
        return result.shape.height

    def bursts(self, result: Tensor) -> range | None:
        """The units that do the work of those after them too, if an errand can do it beforehand.

        Its kernel then takes a call with no channels, which changes only its lasting scratch.
        Its one source must be the caller's buffer. The range may start below 0.
        """
        return None

    def resized(self, source: Shape, result: Shape, new_source: Shape) -> tuple[Op, Shape] | None:
        """For an op without windows: its form and result for a source of another size, if any."""
        return None


class PixelOp(Op):
    """An op that makes each result pixel from the same pixel of each source, and nothing else."""

    def windows(self, sources: Tensors, result: Tensor) -> tuple[Window, ...] | None:
        same_size = all(source.shape[:2] == result.shape[:2] for source in sources)
        return (Window(),) * len(sources) if same_size else None
