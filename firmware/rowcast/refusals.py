"""Errors whose messages would take heap while all is well. It is imported when one is raised."""

from __future__ import annotations

from typing import Any

from . import layout
from .network import Error

_MESSAGES = {
    layout.JPEG_FRAME: "the frame is a JPEG: compile with --camera jpeg:WxH, or take raw ones",
    layout.NEEDS_BUFFER: "this plan needs a buffer: pass one, or use --source stream",
    layout.STREAM_ENDED: "the stream ended or stalled mid-frame: check its size",
    layout.CLOSED: "the network is closed: load it again",
    layout.NO_FRAME: "no frame in this arena: start() one",
    layout.RESIZED: "the arena, or another buffer that the network was given, has been resized, "
    "which moves it: load the network again",
    layout.NO_OUTPUTS: "no outputs: read them after run(), before the arena is reused",
    layout.BUNDLE_CHANGED: "the bundle changed while in use: load it again",
    layout.FOREIGN_RUNTIME: "the runtime does not suit this board (%s): flash it again",
    layout.SPOILT_STATE: "the last run stopped part-way, which spoils the state: call reset()",
    layout.LOAD_IN_USE: "the arena is in use: load once that frame has finished",
    layout.MISALIGNED: "align the arena and a mapped bundle to %d bytes",
}


def error(cause: int, *details: Any) -> BaseException:
    if cause == layout.LOAD_FAILED:
        return _load_failure(*details)
    return Error(
        _wrong_frame(*details) if cause == layout.WRONG_FRAME else _MESSAGES[cause] % details
    )


def _load_failure(failure: BaseException, job: Any, free: int) -> BaseException:
    if isinstance(failure, ImportError):
        return Error("the runtime does not suit this bundle (%s): flash it again" % failure)
    if job[layout.JOB_RAM] and isinstance(failure, MemoryError):
        return Error(
            "out of memory: it needs %d bytes with the runtime (%d in one piece), and %d were "
            "free in the heap%s: load it earlier, or compile with a lower --ram or with --pieces"
            % (job[layout.JOB_RAM], job[layout.JOB_ARENA_BYTES], free, _largest_block())
        )
    return failure


def _largest_block() -> str:
    """An ESP32's heap grows by taking blocks from the system, and no object can span two."""
    try:
        esp32 = __import__("esp32")
    except ImportError:
        return ""
    largest = max(region[2] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
    return ", which can now grow by a block of %d" % largest


def _wrong_frame(frame: Any, frame_bytes: int) -> str:
    try:
        view = memoryview(frame)
        found = "%d bytes" % (len(view) * len(bytes(view[:1])))
    except TypeError:
        found = type(frame).__name__
    return "a frame must be a stream or %d bytes, not %s: check the camera's size and format" % (
        frame_bytes,
        found,
    )
