"""Times a network's frame, and then each of its layers."""

import time

import rowcast
from rowcast.selftest import frame_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

clock: "Any" = time
_HEADER_BYTES = 8  # of the tables, as far as the sequence's offset


class Stopwatch:
    """Times each call of a function, and counts it for the layer that the call record names."""

    def __init__(self, function: "Any", tally: "Any", index_at: int, pause: int) -> None:
        self.function, self.tally, self.index_at, self.pause = function, tally, index_at, pause

    def __call__(self, arena: memoryview) -> "Any":
        function, now = self.function, clock.ticks_us
        while True:
            started = now()
            action = function(arena)
            ended = now()
            entry = self.tally[arena[self.index_at] | arena[self.index_at + 1] << 8]
            entry[0] += clock.ticks_diff(ended, started)
            entry[1] += 1
            if action != self.pause:
                return action


def time_layers(
    path: str, vector: "Any", tables: "Any", layers: int, idle_calls: int, *settings: int
) -> "Any":
    """`tables` make the sequencer return the action `pause` between layers."""
    with rowcast.load(path) as net:
        try:
            frame, streamed = frame_for(net, vector, False), False
        except MemoryError:
            frame, streamed = frame_for(net, vector, True), True
        started = clock.ticks_us()
        net.run(frame)
        whole = clock.ticks_diff(clock.ticks_us(), started)
        tally, idle = ([[0, 0] for _ in range(layers)] for _ in range(2))
        if isinstance(net.tables, bytearray):  # They hold state, which comes along.
            size, tables = len(net.tables), bytearray(tables)
            tables[_HEADER_BYTES:size] = memoryview(net.tables)[_HEADER_BYTES:]
        net.tables, advance = tables, net.advance
        net.advance = Stopwatch(advance, tally, *settings)
        if net.kernels[0] is not len:  # native code has no separate kernels
            net.kernels = [Stopwatch(kernel, tally, *settings) for kernel in net.kernels]
        net.run(frame)
        # The tables end in more ends, so these calls do no work: they time the stopwatch.
        for _ in range(idle_calls):
            Stopwatch(advance, idle, *settings)(net.arena)
    overhead = max(idle)[0] / idle_calls
    return whole, [max(0, round(total - calls * overhead)) for total, calls in tally], streamed
