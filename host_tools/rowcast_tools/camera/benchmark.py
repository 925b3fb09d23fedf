"""Cycles for each format, scaler and warp on an emulated Pico, as tables in Markdown.

python -m rowcast_tools.camera.benchmark
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..compiler import compile_program
from ..graph import Graph, Node, Port, Shape, Tensor
from ..ops import Frame, Reshape
from ..options import Options
from ..profiling import profile_bundle
from ..stage import Program

KERNELS = ("viper", "native")
SIDE = 96


def mirror(shape: tuple[int, int, int], scale: float = 1 / 255, zero_point: int = -128) -> Graph:
    """A model that returns its own input."""
    tensor = Tensor(Shape(*shape), scale, zero_point)
    nodes = (Node("frame", Frame(), (), Tensor(tensor.shape)), Node("in", Reshape(), (0,), tensor))
    ports = [Port("in", 1, (1, *shape), dtype) for dtype in ("uint8", "int8")]
    return Graph(nodes, ports[0], (ports[1],))


def measure(channels: int, **options: Any) -> dict[str, Any]:
    """The profile of the camera's path alone, to a picture of 96x96."""
    program = Program(mirror((SIDE, SIDE, channels)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "camera.rcb")
        path.write_bytes(compile_program(program, Options(board="pico", **options)))
        return profile_bundle(path)


def _cases() -> Iterator[tuple[int, dict[str, Any]]]:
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
    for name, channels in (("rgb565be", 1), ("rgb565be", 3), ("rgb888", 3)):
        yield channels, {"camera": f"{name}:160x120", "warp": True}


def main() -> None:
    print(
        "| Options | Channels | Viper | Native | Native kernels, per pixel |\n|---|--:|--:|--:|--:|"
    )
    for channels, options in _cases():
        viper, native = (measure(channels, kernels=kernels, **options) for kernels in KERNELS)
        flags = " ".join(f"--{name} {value}" for name, value in options.items())
        flags = flags.replace("_", "-").replace(" True", "").removeprefix("--camera ")
        totals = " | ".join(f"{each['cycles'] / 1e6:.2f}M" for each in (viper, native))
        print(f"| `{flags}` | {channels} | {totals} | {native['kernel_cycles'] / SIDE**2:.0f} |")


if __name__ == "__main__":
    main()
