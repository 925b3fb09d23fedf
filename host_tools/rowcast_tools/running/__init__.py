"""Runs a bundle in any of the places that `--on` names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..camera import frame_of_tensor, read_frame
from ..packing.container import BundleFile, open_bundle
from .inputs import Input as Input
from .inputs import expand_inputs
from .local import run_in_cpython, run_in_emulator
from .results import Result, result_of

# A batch is read whole before it runs, so that a bad file shows early, and RAM stays bounded.
_BATCH_BYTES = 256 << 20


def frame_of(source: Input, bundle: BundleFile) -> bytes:
    if isinstance(source, (str, Path)):
        return read_frame(source, bundle.report)
    return frame_of_tensor(source, bundle.report)


def run_bundle(
    bundle: str | Path, inputs: Iterable[Input], on: str = "emulator"
) -> Iterator[Result]:
    """One result per input: a file's path, or the model's input tensor. A folder is its files."""
    opened, sources = open_bundle(bundle), expand_inputs(inputs)
    count = max(1, _BATCH_BYTES // opened.manifest["frame_bytes"])
    for start in range(0, len(sources), count):
        frames = [frame_of(source, opened) for source in sources[start : start + count]]
        for raw in _run(opened, frames, on):
            yield result_of(opened, raw)


def _run(bundle: BundleFile, frames: list[bytes], on: str) -> Iterator[list[bytes]]:
    if on == "emulator":
        return run_in_emulator(bundle, frames)
    if on == "cpython":
        return run_in_cpython(bundle, frames)
    from .remote import run_on_port, run_on_unix_port

    return (
        run_on_unix_port(bundle, frames) if on == "micropython" else run_on_port(bundle, frames, on)
    )
