"""An I2S bus whose microphone sends the words in the file `sound`, in reads of uneven size."""

import sys


class Pin:
    def __init__(self, number):
        self.number = number


class I2S:
    RX, MONO = 0, 0

    def __init__(self, number, *, sck, ws, sd, mode, bits, format, rate, ibuf):
        assert (ws.number, bits, rate) == (sck.number + 1, 32, 16_000)
        self._file, self._reads = open("sound", "rb"), 0  # noqa: SIM115

    def readinto(self, target):
        self._reads += 1
        return self._file.readinto(memoryview(target)[: 1 + 397 * self._reads % 2500]) or sys.exit()
