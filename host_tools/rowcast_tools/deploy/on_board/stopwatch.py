"""Times a network's frame, and then each of its layers."""

import time

import rowcast
from rowcast.selftest import frame_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

clock: "Any" = time
ticks, since = clock.ticks_us, clock.ticks_diff


class Stopwatch:
    """Stands in for a kernel. The arena says which layer it is serving."""

    def __init__(self, kernel: "Any", at: int, totals: "list[int]", calls: "list[int]") -> None:
        self.kernel, self.at, self.totals, self.calls = kernel, at, totals, calls

    def __call__(self, arena: memoryview) -> None:
        layer = arena[self.at] | arena[self.at + 1] << 8
        kernel, now = self.kernel, ticks
        started = now()
        kernel(arena)
        ended = now()
        self.totals[layer] += since(ended, started)
        self.calls[layer] += 1


def reading_microseconds() -> float:
    """What two readings of the clock differ by, with nothing between them."""
    total, now = 0, ticks
    for _ in range(200):
        started = now()
        ended = now()
        total += since(ended, started)
    return total / 200


def time_layers(path: str, vector: "Any", layers: int, index_at: int) -> "Any":
    totals, calls = [0] * layers, [0] * layers
    with rowcast.load(path) as net:
        try:
            frame, streamed = frame_for(net, vector, False), False
        except MemoryError:
            frame, streamed = frame_for(net, vector, True), True
        started = ticks()
        net.run(frame)
        whole = since(ticks(), started)
        net._kernels = [Stopwatch(kernel, index_at, totals, calls) for kernel in net._kernels]
        net.run(frame)
    overhead = reading_microseconds()
    return whole, [max(0, round(totals[n] - calls[n] * overhead)) for n in range(layers)], streamed
