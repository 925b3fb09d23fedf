"""Pins and buses. The SPI bus has an Arducam Mega's FIFO on it."""

import scene


class Pin:
    OUT = 1

    def __init__(self, number, mode=0, value=0):
        self.level, self.falls = value, 0

    def __call__(self, level):
        self.falls += self.level > level
        self.level = level


class I2C:
    def __init__(self, number, *, freq, scl, sda):
        pass


class SPI:
    """Each fall of `select` starts a command. Only a frame's first burst has a dummy byte."""

    def __init__(self, number, *, baudrate, sck, mosi, miso):
        self.select, self.commanded = None, 0

    def load(self, frame):
        self.fifo, self.position = b"\xaa" + frame, 0

    def write(self, data):
        assert self.select.level == 0 and self.commanded < self.select.falls and data[0] == 0x3C
        self.commanded = self.select.falls
        self.position += len(data) - 1

    def readinto(self, target):
        assert self.select.level == 0 and self.commanded == self.select.falls
        scene.fill(target, self.fifo[self.position : self.position + len(target)])
        self.position += len(target)
