"""Why a JPEG frame was refused. It is imported only then, since messages take heap."""

from __future__ import annotations

import struct
from typing import Any

from . import jpeg_layout
from .network import Error

_CUT = "the JPEG is cut short: take another frame, or lower the camera's quality if it recurs"
_MESSAGES = {
    jpeg_layout.STARVED: _CUT,
    jpeg_layout.CUT: _CUT,
    jpeg_layout.DAMAGED: "the JPEG is damaged: take another frame",
    jpeg_layout.PROGRESSIVE: "the JPEG is progressive: save it as a baseline JPEG",
    jpeg_layout.UNSUPPORTED: "the JPEG is damaged or of a rare kind: it must be baseline, in one "
    "scan, and grey or YCbCr 4:4:4, 4:2:2, 4:4:0 or 4:2:0",
}


def error(state: Any) -> Error:
    status = state[4 * jpeg_layout.STATUS]
    if state[4 * jpeg_layout.PHASE] == jpeg_layout.PHASE_PADDING:
        return Error("there is no JPEG in the frame: set the camera to JPEG")
    if status != jpeg_layout.WRONG_SIZE:
        return Error(_MESSAGES[status])
    height, width = struct.unpack_from(">HH", state, jpeg_layout.FRAME_HEIGHT_AT)
    wanted = struct.unpack_from("<HH", state, 4 * jpeg_layout.WANTED_SIZE)
    return Error(
        "the JPEG is %dx%d, not %dx%d: set the camera to the size of --camera"
        % ((width, height) + wanted)
    )
