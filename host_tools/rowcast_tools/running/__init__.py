"""Runs a bundle in any of the places that `--on` names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..camera import frame_of_tensor, read_frame
from ..packing.container import BundleFile, open_bundle
from .local import run_in_cpython, run_in_emulator
from .results import Result, result_of

Input = str | Path | NDArray[Any]


def frame_of(source: Input, bundle: BundleFile) -> bytes:
    if isinstance(source, (str, Path)):
        return read_frame(source, bundle.report)
    return frame_of_tensor(source, bundle.report)


def run_bundle(
    bundle: str | Path, inputs: Iterable[Input], on: str = "emulator"
) -> Iterator[Result]:
    """One result per input: a file's path, or the model's input tensor."""
    opened = open_bundle(bundle)
    frames = [frame_of(source, opened) for source in inputs]
    return (result_of(opened, raw) for raw in _run(opened, frames, on))


def _run(bundle: BundleFile, frames: list[bytes], on: str) -> Iterator[list[bytes]]:
    if on == "emulator":
        return run_in_emulator(bundle, frames)
    if on == "cpython":
        return run_in_cpython(bundle, frames)
    from .remote import run_on_port, run_on_unix_port

    return (
        run_on_unix_port(bundle, frames) if on == "micropython" else run_on_port(bundle, frames, on)
    )
