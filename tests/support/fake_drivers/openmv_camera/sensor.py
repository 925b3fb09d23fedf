"""An image lasts until the next snapshot."""

import scene

RGB565, GRAYSCALE, JPEG = "rgb565le", "gray", "jpeg"
YUV422 = "yvyu" if "yvyu" in scene.setting("camera") else "yuyv"  # It depends on the sensor.
QQVGA, QCIF, QVGA, VGA = (160, 120), (176, 144), (320, 240), (640, 480)
_H7_FRAME_MEMORY = 480 * 1024
_settings = {}
_images = []


class Image:
    def __init__(self, frame):
        self.pixels = bytearray(frame)

    def bytearray(self):
        return self.pixels


def reset():
    _settings.clear()


def set_pixformat(pixformat):
    _settings["format"] = pixformat


def set_framesize(framesize):
    _settings["size"] = framesize


def skip_frames(*, time):
    width, height = _settings["size"]
    if 2 * width * height > _H7_FRAME_MEMORY:
        raise RuntimeError("frame buffer overflow")


def snapshot():
    if _images:
        released = _images.pop().pixels
        released[:] = bytes(len(released))
    _images.append(Image(scene.next_frame(_settings["format"], *_settings["size"])))
    return _images[0]
