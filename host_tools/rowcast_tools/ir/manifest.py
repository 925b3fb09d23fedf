"""The manifest: the JSON section of a bundle that the board reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

Extent = tuple[int, int]  # an offset in the arena, and a size in bytes
Readings = tuple[str, int, int, int]  # the `readings` of `rowcast.selftest.SeededFrame`


class NativeManifest(TypedDict):
    """The machine code in the bundle, and the boards that can run it."""

    architecture: str
    runs_on: Sequence[int]
    core: str
    code_bytes: int  # the largest code block; format 1 has `module` and `bytes` instead
    dsp: bool
    chips: NotRequired[Sequence[str]]
    sequencer: NotRequired[str]  # the module that runs it, if not machine_sequencer


class SelfTest(TypedDict):
    """The board makes a frame from the seed, and compares each output's CRC-32 with ours."""

    seed: int
    readings: Readings
    checksums: Sequence[int]
    runs: NotRequired[int]  # with state, each run has the next seed, and the checksums cover all
    state: NotRequired[int]  # the CRC-32 of the state after the last run


class Manifest(TypedDict):
    format: int  # the header's version again, where a checksum covers it
    arena: int  # the size of the arena, or of its first piece
    pieces: Sequence[int]
    ram: int  # the heap that must be free for `import rowcast`, `load` and `run`
    frame_bytes: int
    frame_rows: Sequence[Extent]  # where a stream's rows go; empty if the frame must be a buffer
    kernels: Sequence[str]
    mapped: bool  # the weights are used where they lie, and are not read from the file
    windows: Sequence[Extent]  # the weight buffers
    outputs: Sequence[Sequence[Any]]  # each lists its fields by position, to save the board's heap
    hooks: Sequence[Sequence[Any]]  # each is a board module's name, then its hook's arguments
    taps: Mapping[str, int]  # the number of the output that each --tap or --by-rows became
    held: NotRequired[int]  # the bytes at the start of the weights that `load` keeps in RAM
    state: NotRequired[Sequence[int]]  # its fields are the `STATE_` constants of `rowcast.layout`
    internal: NotRequired[bool]  # the heap is in PSRAM, so `load` seeks other RAM for the arena
    alignment: NotRequired[int]  # of the arena's pieces and of mapped weights, if more than 4
    self_test: NotRequired[SelfTest]
    native: NotRequired[NativeManifest]
    warp: NotRequired[Mapping[str, Any]]  # what `FrameWarp.plan` returns
    view: NotRequired[Sequence[float]]  # the picture's size, then its affine map to the frame
    decoder: NotRequired[tuple[str, Sequence[tuple[str, object]]]]  # its name and settings
    no_background: NotRequired[Sequence[int]]  # the outputs in which channel 0 is a class too
    camera_is_bgr: NotRequired[bool]
    listener: NotRequired[Sequence[Any]]  # the fields of a `Listening`
    steady_row: NotRequired[int]
    hop_rows: NotRequired[int]
