"""An image lasts until the next snapshot."""

import scene

RGB565, QQVGA = 2, 9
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
    pass


def snapshot():
    assert _settings == {"format": RGB565, "size": QQVGA}
    if _images:
        released = _images.pop().pixels
        released[:] = bytes(len(released))
    _images.append(Image(scene.next_frame()))
    return _images[0]
