"""Cycles for each format, scaler and warp, from a frame to a picture of 96x96."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...ir.graph import Graph, Node, Port
from ...ir.ops.elementwise import Frame, Reshape
from ...ir.program import Program
from ...ir.tensors import Shape, Tensor
from ...options import Options
from ...options.declaration import flag_of
from ..profile import profile_program
from .parts import Request, Row

SIDE = 96


def mirror(shape: tuple[int, int, int], scale: float = 1 / 255, zero_point: int = -128) -> Graph:
    """A model that returns its own input."""
    tensor = Tensor(Shape(*shape), scale, zero_point)
    nodes = (Node("frame", Frame(), (), Tensor(tensor.shape)), Node("in", Reshape(), (0,), tensor))
    ports = [Port("in", 1, (1, *shape), dtype) for dtype in ("uint8", "int8")]
    return Graph(nodes, ports[0], (ports[1],))


def _cases() -> Iterator[tuple[int, dict[str, Any]]]:
    """Each case's channels and options. Formats that differ only in byte order are left out."""
    for name in ("gray", "rgb565be", "rgb888", "yuyv", "bayer-rggb"):
        for channels in (1,) if name == "gray" else (1, 3):
            for scaler in ("nearest", "bilinear", "area"):
                yield channels, {"camera": f"{name}:320x240", "scaler": scaler}
    for name in ("int16", "float32"):
        yield 1, {"camera": f"{name}:32x24", "thermal_range": "15,40"}
    for source in ("buffer", "stream"):
        yield 1, {"camera": "rgb565be:320x240", "rotate": "90", "source": source}
    for contrast in ("gamma:2", "auto"):
        yield 1, {"camera": "gray:96x96", "contrast": contrast}
    for rows, layout in ((120, "rows"), (120, "banks"), (60, "rows"), (0, "rows")):
        yield 1, {"camera": "gray:160x120", "warp": True, "warp_rows": rows, "warp_layout": layout}
    for name in ("rgb565be", "rgb888"):
        for channels in (1, 3):
            yield channels, {"camera": f"{name}:160x120", "warp": True}


def benchmark_camera(request: Request) -> Iterator[Row]:
    """A row for each set of options. The cycles are the emulator's, with the sequencer's."""
    board = request.options.board
    for channels, options in request.each(_cases()):
        program = Program(mirror((SIDE, SIDE, channels)))
        viper, native = (
            profile_program(program, Options(board=board, kernels=kernels, **options))
            for kernels in ("viper", "native")
        )
        flags = (flag_of(name) + f" {each}" * (each is not True) for name, each in options.items())
        yield {
            "options": " ".join(flags),
            "channels": channels,
            "viper_cycles": viper["cycles"],
            "native_cycles": native["cycles"],
            "kernel_cycles_per_pixel": round(native["kernel_cycles"] / SIDE**2, 1),
        }
