"""Runs a bundle in any of the places that `--on` names."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ...bundle.container import BundleFile, open_bundle
from ...errors import RowcastError
from .aiming import Aim, View, aimed_view
from .hearing import frames_of_clip, result_of_clip, takes_sound
from .intake import Input, Intake, expand_inputs
from .local import RESET, RefusedFrame, run_in_cpython, run_in_emulator
from .results import Result, result_of

# A batch is read whole before it runs, so that a bad file shows early, and RAM stays bounded.
_BATCH_BYTES = 256 << 20


def run_bundle(
    bundle: str | Path,
    inputs: Iterable[Input],
    on: str = "emulator",
    progress: Callable[[int, int], None] = lambda done, total: None,
    aim: Aim | None = None,
    cutoff: float | None = None,
    carry_state: bool = False,
) -> Iterator[Result]:
    """Yields a result for each input: a path, a Pillow picture, a frame's bytes or a tensor.

    Several inputs come as a tuple or a dict of tensors. A folder stands for its files, and a
    spreadsheet for its samples. For `progress`, reading an input and running it are a step each.
    `aim` holds the arguments of `net.warp.crop`.

    A model with state is reset before each input, unless `carry_state` is set. A stack of tensors
    gives a result for each. They are the steps of one sequence, unless each is a whole sequence
    for a fused LSTM.

    With a microphone, an input is a clip: a path, or samples at 16 kHz. Each starts afresh, and
    `cutoff` replaces the bundle's own.
    """
    opened = open_bundle(bundle)
    intake, sources = Intake(opened.report), expand_inputs(inputs, opened.report)
    view = aimed_view(opened.report, aim)
    if takes_sound(opened.report):
        if carry_state:
            raise RowcastError("Each clip of sound starts afresh. Join the clips into one instead.")
        yield from _run_clips(opened, sources, on, progress, cutoff)
        return
    count, steps = max(1, _BATCH_BYTES // opened.manifest["frame_bytes"]), itertools.count(1)
    # A batch loads the network anew, so it may begin only where any state is reset anyway.
    has_state = "state_bytes" in opened.report
    is_first = [not (carry_state or getattr(each, "follows", False)) for each in sources]
    starts = [0]
    for index in range(len(sources)):
        starts += [index] * (index >= starts[-1] + count and is_first[index])
    for start, stop in itertools.pairwise([*starts, len(sources)] if sources else []):
        frames = []
        for index in range(start, stop):
            frames += [RESET] * (has_state and is_first[index])
            frames.append(intake.frame_of(sources[index]))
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


def _run_clips(
    bundle: BundleFile,
    sources: Sequence[Input],
    on: str,
    progress: Callable[[int, int], None],
    cutoff: float | None,
) -> Iterator[Result]:
    pending, done = iter(sources), 0
    while done < len(sources):
        clips, room = [], _BATCH_BYTES
        for source in pending:
            clips.append(frames_of_clip(bundle.report, source))
            if (room := room - len(clips[-1]) * bundle.manifest["frame_bytes"]) < 0:
                break
        outputs = _run(bundle, [frame for clip in clips for frame in (RESET, *clip)], on, None)
        for clip in clips:
            raw = []
            for step in itertools.islice(outputs, len(clip)):
                raw.append(step)
                progress(100 * done + 100 * len(raw) // len(clip), 100 * len(sources))
            done += 1
            yield result_of_clip(bundle, raw, cutoff)
        next(outputs, None)  # The runner then closes the network, and tidies the board.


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
