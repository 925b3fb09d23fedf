"""Errors whose messages would take heap while all is well. It is imported when one is raised."""

from __future__ import annotations

from typing import Any

from .network import Error


def wrong_frame(frame: Any, frame_bytes: int) -> Error:
    try:
        view = memoryview(frame)
        found = "%d bytes" % (len(view) * len(bytes(view[:1])))
    except TypeError:
        found = type(frame).__name__
    return Error(
        "a frame must be a stream or %d bytes, not %s: check the camera's size and format"
        % (frame_bytes, found)
    )


def jpeg() -> Error:
    return Error("the frame is a JPEG: set the camera to the raw format of --camera")


def stream() -> Error:
    return Error("this plan needs a buffer: pass one, or use --source stream")


def resized() -> Error:
    return Error(
        "the arena, or another buffer that the network was given, has been resized, which moves "
        "it: load the network again"
    )
