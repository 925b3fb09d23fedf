"""Times one expression, such as a decoder's call, after one of the host's frames has run."""

import gc
import io
import time

import rowcast
from rowcast.classes import top_k
from rowcast.detections import boxes
from rowcast.heat_maps import centroids

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .receiver import Receiver

timer: "Any" = time


def time_answer(path: str, size: int, chunk_bytes: int, expression: str) -> None:
    """Prints the microseconds."""
    with rowcast.load(path) as net:
        frame = bytearray(size)
        Receiver(size, chunk_bytes).readinto(frame)
        net.run(frame)
        names = {"net": net, "buffer": frame, "stream": io.BytesIO(frame)}
        names.update({"rowcast": rowcast, "path": path})
        names.update({"top_k": top_k, "boxes": boxes, "centroids": centroids})
        timed = eval("lambda: " + expression, names)
        net.raw()  # The first call imports a module.
        gc.collect()
        started = timer.ticks_us()
        timed()
        print(timer.ticks_diff(timer.ticks_us(), started))
