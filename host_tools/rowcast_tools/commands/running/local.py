"""Runs the board package inside this process."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import rowcast

from ...bundle.container import BundleFile
from ...emulator.engine import EmulatedEngine
from ...errors import RowcastError
from ...targets.cores import CORES
from .aiming import View

# A viper bundle runs on any core, so this one stands in for those that unicorn lacks.
STAND_IN_CORE = "cortex-m4"
RESET = b""  # Among a runner's frames, this resets the network and gives no outputs.


class RefusedFrame(RowcastError):
    """The frame is at fault, as a damaged JPEG is, and not the bundle."""


def emulated_core(bundle: BundleFile) -> str:
    core = bundle.board.core
    return core if "native" in bundle.manifest or CORES[core].timings else STAND_IN_CORE


def run_in_cpython(
    bundle: BundleFile, frames: Iterable[bytes], view: View | None = None
) -> Iterator[list[bytes]]:
    return _run(bundle, frames, view, None)


def run_in_emulator(
    bundle: BundleFile, frames: Iterable[bytes], view: View | None = None, **settings: Any
) -> Iterator[list[bytes]]:
    """`settings` are EmulatedEngine's."""
    settings.setdefault("core", emulated_core(bundle))
    return _run(bundle, frames, view, lambda *loaded: EmulatedEngine(*loaded, **settings))


def run_frame(network: rowcast.Network, frame: bytes) -> None:
    try:
        network.run(frame)
    except rowcast.Error as error:
        raise RefusedFrame(f"The network refuses the frame: {error}.") from None


def _run(
    bundle: BundleFile, frames: Iterable[bytes], view: View | None, engine: Any
) -> Iterator[list[bytes]]:
    with rowcast.load(bundle.path, engine=engine) as network:
        if view:
            network.warp.set(*view[2:])  # type: ignore[attr-defined]
        for frame in frames:
            if frame is RESET:
                network.reset()
                continue
            run_frame(network, frame)
            yield [network.raw(index).tobytes() for index in range(len(bundle.report["outputs"]))]
