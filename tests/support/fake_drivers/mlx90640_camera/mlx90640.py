"""Each call writes half of the readings, in a chequered pattern."""

import struct

import scene


class MLX90640:
    def __init__(self, i2c_bus):
        self.half = 0

    def get_frame(self, buffer):
        if not self.half:
            self.readings = struct.unpack("<768f", scene.next_frame("float32", 32, 24))
        for index, reading in enumerate(self.readings):
            if (index + index // 32) % 2 == self.half:
                buffer[index] = reading
        self.half ^= 1
