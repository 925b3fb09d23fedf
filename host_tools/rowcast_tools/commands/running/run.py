"""Runs a bundle in any of the places that `--on` names."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...bundle.container import BundleFile, open_bundle
from .aiming import Aim, View, aimed_view
from .intake import Input, Intake, expand_inputs
from .local import RefusedFrame, run_in_cpython, run_in_emulator
from .results import Result, result_of

# A batch is read whole before it runs, so that a bad file shows early, and RAM stays bounded.
_BATCH_BYTES = 256 << 20


def run_bundle(
    bundle: str | Path,
    inputs: Iterable[Input],
    on: str = "emulator",
    progress: Callable[[int, int], None] = lambda done, total: None,
    aim: Aim | None = None,
) -> Iterator[Result]:
    """Yields a result for each input: a path, a Pillow picture, a frame's bytes or a tensor.

    Several inputs come as a tuple or a dict of tensors. A folder stands for its files, and a
    spreadsheet for its samples. For `progress`, reading an input and running it are a step each.
    `aim` holds the arguments of `net.warp.crop`.
    """
    opened = open_bundle(bundle)
    intake, sources = Intake(opened.report), expand_inputs(inputs, opened.report)
    view = aimed_view(opened.report, aim)
    count, steps = max(1, _BATCH_BYTES // opened.manifest["frame_bytes"]), itertools.count(1)
    for start in range(0, len(sources), count):
        frames = []
        for source in sources[start : start + count]:
            frames.append(intake.frame_of(source))
            progress(next(steps), 2 * len(sources))
        done = start
        try:
            for raw in _run(opened, frames, on, view):
                done += 1
                progress(next(steps), 2 * len(sources))
                yield result_of(opened, raw, view)
        except RefusedFrame as error:
            refused = sources[done]
            name = str(refused) if isinstance(refused, (str, Path)) else f"Input {done}"
            raise RefusedFrame(f"{name}: {error}") from None


def _run(
    bundle: BundleFile, frames: list[bytes], on: str, view: View | None
) -> Iterator[list[bytes]]:
    if on == "emulator":
        return run_in_emulator(bundle, frames, view)
    if on == "cpython":
        return run_in_cpython(bundle, frames, view)
    # The serial libraries are slow to import, and most runs do not need them.
    from .remote import run_on_port, run_on_unix_port

    if on == "micropython":
        return run_on_unix_port(bundle, frames, view)
    return run_on_port(bundle, frames, on, view)
