"""The SPI side of an Arducam, a byte at a time. Capturing follows the Mega's registers."""

import scene

_OLDER_SIZES = {1: (320, 240), 2: (640, 480), 10: (96, 96), 11: (128, 128), 12: (320, 320)}
_NEWER_SIZES = {0: (96, 96), 1: (128, 128), 2: (160, 120), 3: (320, 240), 4: (320, 320)}
_JPEG, _YUV = 1, 3
_WARM_UP_SIZE = 2
_NOISE = 0x73  # it looks like a Mini's version


class Chip:
    def __init__(self, version, dummy_bytes=1):
        self.is_mega = version > 0x80
        self.sizes = _NEWER_SIZES if version >= 0x85 else _OLDER_SIZES
        self.dummy = bytes([_NOISE] * dummy_bytes)
        self.registers = {0x40: version, 0x44: 0x06, 0x20: _JPEG}
        self.command = None
        self.load(b"")

    def load(self, frame):
        """An empty frame stands for a failed capture, which reports a nonsense length."""
        self.fifo, self.position = self.dummy + frame, 0
        for index, value in enumerate((len(frame) or 5_000_000).to_bytes(3, "little")):
            self.registers[0x45 + index] = value

    def deselect(self):
        self.command = None

    def exchange(self, sent):
        if self.command is None:
            self.command, self.count = sent, 0
            return _NOISE
        self.count += 1
        if self.command == 0x3C:
            self.position += 1
            return self.fifo[self.position - 1]
        if self.command & 0x80:
            self.registers[self.command & 0x7F] = sent
            if (self.command, sent) == (0x84, 2):
                self._capture()
        elif self.count == 1 + self.is_mega:
            return self.registers[self.command]
        return _NOISE

    def _capture(self):
        if self.registers[0x21] == _WARM_UP_SIZE and self.registers[0x20] == _JPEG:
            self.load(b"\xff\xd8\xff\xd9")
        else:
            name = {_JPEG: "jpeg", _YUV: "yuyv"}.get(self.registers[0x20], "rgb565")
            self.load(scene.next_frame(name, *self.sizes[self.registers[0x21]]))
