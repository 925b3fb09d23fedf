"""One buffer, lent as a signed view. It is refilled as soon as it is freed, so it goes stale."""

from array import array

import scene


class PixelFormat:
    RGB565, JPEG = 0, 4


class FrameSize:
    QQVGA, QVGA = 1, 6


class Camera:
    def __init__(self, *, pixel_format, frame_size):
        assert (pixel_format, frame_size) == (PixelFormat.RGB565, FrameSize.QQVGA)
        self.buffer, self.lent = array("b", bytes(160 * 120 * 2)), False

    def capture(self):
        if self.lent:
            frame = scene.next_frame()
            self.lent = False
            if not frame:
                return None
            scene.fill(self.buffer, frame)
        self.lent = True
        return memoryview(self.buffer)

    def free_buffer(self):
        self.lent = False
        scene.fill(self.buffer, bytes(len(self.buffer)))
