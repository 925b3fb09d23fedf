"""Runs one of the host's frames through a network, and prints each output as a line of hex."""

import gc
from binascii import hexlify

import rowcast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .receiver import Receiver


def run_frame(net: rowcast.Network, size: int, chunk_bytes: int, outputs: int) -> None:
    gc.collect()
    stream = Receiver(size, chunk_bytes)
    net.run(buffered(stream, size, chunk_bytes))
    while stream.chunk():  # a network need not read its frame's last rows
        pass
    for index in range(outputs):
        values = memoryview(net.raw(index))
        print("=", end="")
        for start in range(0, len(values), 128):
            print(hexlify(values[start : start + 128]).decode(), end="")
        print()


def buffered(stream: "Receiver", size: int, chunk_bytes: int) -> object:
    """The whole frame if it fits in RAM with room left to receive it, or else the stream."""
    try:
        frame = bytearray(size)
        bytearray(4 * chunk_bytes)
    except MemoryError:
        return stream
    stream.readinto(frame)
    return frame
