"""`net.warp` for JPEG frames. Each run decodes the frame afresh, but only under the view."""

from __future__ import annotations

import struct
from typing import Any

from . import jpeg_layout, layout
from .aiming import Aimed
from .hooks import WHOLE
from .network import Error


class Hook(Aimed):
    """It takes the frame from the decoder's hook, which comes before it, and passes it on."""

    def __init__(
        self, network: Any, manifest: Any, view: Any, node: int, offset: int, size: int, /
    ) -> None:
        self.network = network
        self.plan = plan = manifest["warp"]
        self._decoder = decoder = network.frame_hook
        self._window = decoder.state[4 * jpeg_layout.WINDOW_LEFT : 4 * jpeg_layout.MARKER]
        self._transform = view(offset, 24)
        self._frame: Any = None
        self._start: int | None = None
        self.aim(plan["view"], plan["words"])
        network.warp = self
        network.view = self._view

    def aim(self, view: Any, words: Any, /) -> None:
        self._view = view
        self._words = struct.pack("<6i", *words)
        right, bottom = view[0] - 1, view[1] - 1
        least, most = [], []
        for side, (across, down, start) in (("width", words[:3]), ("height", words[3:])):
            corners = [across * x + down * y + start for x in (0, right) for y in (0, bottom)]
            # A sample reads two pixels each way, and their colours need one more on each side.
            last = self.plan[side] - 1
            least.append(max(min(min(corners) >> layout.WARP_POSITION_BITS, last) - 1, 0))
            most.append(max(max(corners) >> layout.WARP_POSITION_BITS, -1) + 3)
        self._sides = struct.pack("<4i", *(least + most))

    def accept(self, frame: Any) -> Any:
        if frame is self:
            frame = self._frame
            if frame is None:
                raise Error("there is no frame to run again: call run() with a buffer or a file")
            if self._start is not None:
                frame.seek(self._start)
        self._frame = None
        buffer = self._decoder.accept(frame)
        self._start = self._decoder.start
        if self._start is not None or not hasattr(frame, "readinto"):
            self._frame = frame
        return buffer

    def prepare(self, kept: bool) -> None:
        self._transform[WHOLE] = self._words
        self._window[WHOLE] = self._sides
        self.network.view = self._view
