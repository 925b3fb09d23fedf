"""Errors whose messages would take heap while all is well. It is imported when one is raised."""

from __future__ import annotations

from typing import Any

from . import layout
from .network import Error

_MESSAGES = {
    layout.JPEG_FRAME: "the frame is a JPEG: set the camera to the raw format of --camera",
    layout.NEEDS_BUFFER: "this plan needs a buffer: pass one, or use --source stream",
    layout.STREAM_ENDED: "the stream ended or stalled mid-frame: check its size",
    layout.CLOSED: "the network is closed: load it again",
    layout.NO_FRAME: "no frame in this arena: start() one",
    layout.RESIZED: "the arena, or another buffer that the network was given, has been resized, "
    "which moves it: load the network again",
    layout.NO_OUTPUTS: "no outputs: read them after run(), before the arena is reused",
    layout.BUNDLE_CHANGED: "the bundle changed while in use: load it again",
}


def error(cause: int, *details: Any) -> Error:
    return Error(_wrong_frame(*details) if cause == layout.WRONG_FRAME else _MESSAGES[cause])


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
