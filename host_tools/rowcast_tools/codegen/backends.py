"""The ways to run kernels that a board offers."""

from __future__ import annotations

from ..errors import RowcastError
from ..ir.program import Backend
from ..targets.boards import Board
from ..targets.cores import CORES, native_core
from .native.backend import NativeBackend, Style
from .native.entry import sequencer_code
from .native.vectors.backend import SCRATCH_BYTES, VectorBackend
from .viper.backend import ViperBackend


def backends_for(
    board: Board, kernels: str | None, weights: str | None = None, cores: int = 1
) -> list[Backend]:
    """From the quickest to the one with the smallest buffers."""
    if kernels == "native" and not CORES[board.core].native:
        raise RowcastError(f"{board.name} has no native back end. Use --kernels viper.")
    if cores > 1 and (kernels == "viper" or not sequencer_code(board.architecture, cores)[0]):
        raise RowcastError(
            "The second core runs only native code, for Arm or RISC-V. "
            "Leave out --kernels viper or --cores 2."
        )
    if kernels == "viper" or not CORES[board.core].native:
        return [ViperBackend(board.architecture)]
    vector_styles = SCRATCH_BYTES if native_core(board.core).isa.has("load_dot") else {}
    # Where there is no ROMFS, mapped weights are copied to the heap, so they must not outgrow it.
    room = board.heap_bytes * 3 // 4 if (weights or board.weights) == "mapped" else None
    return [
        (VectorBackend if style in vector_styles else NativeBackend)(board.core, style, room)
        for style in Style
    ]
