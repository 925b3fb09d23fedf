"""Cycles and RAM from each of the corpus's JPEG frames to a picture of 96x96."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from PIL import Image

from ...bundle.container import inspect_bundle
from ...ir.program import Program
from ...options import Options
from ..compile import temporary_bundle
from ..profile import profile_bundle
from .camera import SIDE, mirror
from .parts import Request, Row


def benchmark_jpeg(request: Request) -> Iterator[Row]:
    """The RAM is what the bundle needs beyond one that takes the model's own input."""
    frames = [path for path in request.corpus.glob("frames/*.jpg") if request.wants(path.name)]
    for path, channels in request.each(product(sorted(frames), (1, 3))):
        with Image.open(path) as picture:
            camera = f"jpeg:{picture.width}x{picture.height}"
        program = Program(mirror((SIDE, SIDE, channels)))
        row: Row = {"frame": path.name, "channels": channels}
        for kernels in ("native", "viper"):
            ram = []
            for each in (None, camera):
                options = Options(board=request.options.board, kernels=kernels, camera=each)
                with temporary_bundle(program, options) as bundle:
                    ram.append(inspect_bundle(bundle)["ram_bytes"])
                    if each:
                        cycles = profile_bundle(bundle, path.read_bytes())["cycles"]
            row |= {f"{kernels}_cycles": cycles, f"{kernels}_added_ram": ram[1] - ram[0]}
        yield row
