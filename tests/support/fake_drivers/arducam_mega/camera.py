"""Behaves as Core Electronics' driver does, with its faults."""


class Camera:
    CAM_IMAGE_PIX_FMT_JPG, CAM_IMAGE_PIX_FMT_RGB565, CAM_IMAGE_PIX_FMT_YUV = 1, 2, 3
    RESOLUTION_320X240, RESOLUTION_640X480 = 1, 2
    RESOLUTION_96X96, RESOLUTION_128X128, RESOLUTION_320X320 = 10, 11, 12
    WHITE_BALANCE_WAIT_TIME_MS = 500

    def __init__(self, spi_bus, cs):
        self._spi, self._select = spi_bus, cs
        known = {0x81: "5MP", 0x82: "3MP", 0x83: "5MP", 0x84: "3MP"}
        self.camera_idx = known.get(self._send(0x40), "NOT DETECTED")
        self._format = self.CAM_IMAGE_PIX_FMT_JPG
        self.current_resolution_setting = self.RESOLUTION_640X480
        self.received_length = 0
        # The driver's age at each capture: the wait itself, a little more, then a wrapped clock.
        self._ages = [self.WHITE_BALANCE_WAIT_TIME_MS, 1000]
        if self.camera_idx == "3MP":
            self.startup_routine_3MP()

    def startup_routine_3MP(self):
        raise AttributeError("saveJPG")

    @property
    def resolution(self):
        return self.current_resolution_setting

    @resolution.setter
    def resolution(self, name):
        """Like the real driver, this finds no square size and ignores an unknown camera."""
        codes = {"320x240": self.RESOLUTION_320X240, "640x480": self.RESOLUTION_640X480}
        if self.camera_idx != "NOT DETECTED":
            if name.lower() not in codes:
                raise ValueError(name)
            self.current_resolution_setting = codes[name.lower()]

    def set_pixel_format(self, new_pixel_format):
        self._format = new_pixel_format

    def capture_jpg(self):
        age = self._ages.pop(0) if self._ages else -(1 << 29)
        if self.camera_idx == "5MP" and age <= self.WHITE_BALANCE_WAIT_TIME_MS:
            assert age > 0, "the clock has wrapped, so captures stop for six days"
            print("capture skipped")
            return
        self._send(0xA0, self._format)
        self._send(0xA1, self.current_resolution_setting)
        self._send(0x84, 2)
        self.received_length = sum(self._send(0x45 + index) << 8 * index for index in range(3))

    def _send(self, command, value=None):
        reply = bytearray(1)
        self._select(0)
        self._spi.write(bytes((command, value or 0)))
        if value is None:
            self._spi.readinto(reply)
        self._select(1)
        return reply[0]
