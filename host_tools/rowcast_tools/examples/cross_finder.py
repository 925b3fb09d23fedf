"""Three layers of 3, 2 and 1 feature planes find the crosses in a picture, and pass over bars.

    python -m rowcast_tools.examples.cross_finder

It writes crosses.rcb. The kernels are drawn by rule here; trained ones go in the same way.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..commands.compile import compile_network
from ..commands.running.decoding import find_objects
from ..commands.running.run import run_bundle
from ..frontend.python_api import Activation, feature_plane, network_input
from ..ir.report import Report
from ..options import Options

HEIGHT, WIDTH = 48, 64
_ARM = 6


def network() -> Activation:
    picture = network_input(HEIGHT, WIDTH)
    ridge = np.outer([-1.5, 1, 1, 1, -1.5], np.ones(3)) / 4
    level = feature_plane([picture], [ridge], border="fill")
    upright = feature_plane([picture], [ridge.T], border="fill")
    bright = feature_plane([picture], [np.full((3, 3), 0.3)], -1.5, border="fill")

    # A line shows on either side of a crossing, but only brightness shows in its middle.
    distance = abs(np.arange(-_ARM, _ARM + 1))[None]
    line = np.array([0.6 * (distance > 2), 0.5 * (distance < 2)])
    across = feature_plane([level, bright], line, -2.2, squash="logistic", border="fill")
    down = feature_plane([upright, bright], line.mT, -2.2, squash="logistic", border="fill")

    both = np.full((2, 1, 1), 8)
    return feature_plane([across, down], both, -11.5, squash="logistic", border="fill")


def scene(seed: int) -> tuple[NDArray[np.uint8], list[tuple[float, float]]]:
    """A noisy picture with two crosses and two bars, and the crosses' centres as x and y."""
    rng = np.random.default_rng(seed)
    pixels, centres = rng.normal(40, 12, (HEIGHT, WIDTH)), []
    for quarter, shape in enumerate(rng.permutation(["-|", "-|", "-", "|"])):
        x = quarter % 2 * WIDTH // 2 + int(rng.integers(10, 22))
        y = quarter // 2 * HEIGHT // 2 + int(rng.integers(9, 15))
        for stroke in shape:
            wide, tall = (_ARM, 1) if stroke == "-" else (1, _ARM)
            pixels[y - tall : y + tall + 1, x - wide : x + wide + 1] = 220
        centres += [(x + 0.5, y + 0.5)] * (len(shape) == 2)
    return pixels.clip(0, 255).astype(np.uint8), centres


def build(bundle: str | Path, **options: Any) -> Report:
    samples = [scene(seed)[0][..., None] / 255 for seed in range(20)]
    frames = {"camera": f"gray:{WIDTH}x{HEIGHT}", "pixel_range": (0, 1), **options}
    return compile_network(
        network(), bundle, Options(calibrate=samples, labels=["cross"], **frames)
    )


def main() -> None:
    report = build("crosses.rcb")
    print(f"crosses.rcb has an arena of {report['arena_bytes']:,} bytes.")
    pixels, centres = scene(100)
    print("Drawn at", *(f"({x:.1f}, {y:.1f})" for x, y in centres))
    # On a board: rowcast.heat_maps.centroids(net)
    found = find_objects(next(run_bundle("crosses.rcb", [pixels.tobytes()])), "centroids")
    print("Found at", *(f"({each.x:.1f}, {each.y:.1f})" for each in found))


if __name__ == "__main__":
    main()
