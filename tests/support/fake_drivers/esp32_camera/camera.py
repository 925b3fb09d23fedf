"""Lends its one buffer as signed bytes, and refills it once freed, so frames can be stale."""

from array import array

import scene


class PixelFormat:
    RGB565, YUV422, GRAYSCALE, JPEG = "rgb565be", "yuyv", "gray", "jpeg"


class FrameSize:
    R96X96, QQVGA, QCIF = (96, 96), (160, 120), (176, 144)
    R240X240, QVGA, VGA = (240, 240), (320, 240), (640, 480)


class Camera:
    def __init__(self, *, pixel_format, frame_size, **pins):
        assert all(name.endswith(("_pin", "_pins")) for name in pins)
        self._format, self._size, self._lent = pixel_format, frame_size, False
        pixel_bytes = 1 if pixel_format == PixelFormat.GRAYSCALE else 2
        self._buffer = array("b", bytes(frame_size[0] * frame_size[1] * pixel_bytes))

    def capture(self):
        if self._lent:
            frame = scene.next_frame(self._format, *self._size)
            self._lent = False
            if not frame:
                return None
            if self._format == PixelFormat.JPEG:
                self._buffer = array("b", bytes(len(frame)))
            scene.fill(self._buffer, frame)
        self._lent = True
        return memoryview(self._buffer)

    def free_buffer(self):
        self._lent = False
        scene.fill(self._buffer, bytes(len(self._buffer)))
