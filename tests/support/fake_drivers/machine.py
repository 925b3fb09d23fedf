"""Pins and buses. The SPI bus has an Arducam on it, whose version is in the file `version`."""

import scene
from arducam_chip import Chip

_SELECT = 17
_pins = {}


class Pin:
    IN, OUT = 0, 1

    def __init__(self, number, mode=IN, *, value=0):
        self.mode, self.level, self.falls = mode, value, 0
        _pins[number] = self

    def __call__(self, level):
        assert self.mode == self.OUT
        self.falls += self.level > level
        self.level = level


class I2C:
    def __init__(self, number, *, freq, scl, sda):
        pass


class SPI:
    """Each fall of the select pin starts a command."""

    def __init__(self, number, *, baudrate, sck, mosi, miso):
        self.chip, self.falls = Chip(int(scene.setting("version"))), 0

    def write(self, data):
        self.readinto(bytearray(len(data)), data)

    def readinto(self, target, sent=None):
        select = _pins[_SELECT]
        assert select.level == 0
        if self.falls != select.falls:
            self.falls = select.falls
            self.chip.deselect()
        for index in range(len(target)):
            target[index] = self.chip.exchange(sent[index] if sent else 0)
