"""Runs a bundle's self-test: a frame made from a seed, whose outputs the compiler knows."""

from __future__ import annotations

import math
import struct
from binascii import crc32
from typing import Any

from . import layout
from .network import Error, load, module

_RUN_BYTES = 96


class SeededFrame:
    """A stream of runs, each cut from a small table of noise. The seed also sets the contrast.

    `readings` is a struct format, then first, step and exponent: level `n` is stored as
    `(first + n * step) * 2 ** exponent`, which is exact at any board's precision.
    """

    def __init__(self, seed: int, readings: Any = ("B", 0, 1, 0)) -> None:
        self._state = seed
        spread = 256 >> seed % 4
        lowest = self._random() % (257 - spread)
        table = bytearray()
        form, first, step, exponent = readings
        self._item_bytes = struct.calcsize(form)
        is_float = form == "<f"
        for _ in range(256 + _RUN_BYTES):
            value = first + (lowest + self._random() % spread) * step
            table += struct.pack(
                form, math.ldexp(value, exponent) if is_float else value >> -exponent
            )
        self._table = memoryview(table)
        self._position = self._stop = 0

    def _random(self) -> int:
        self._state = (self._state * 1237 + 74) % 524287  # within a board's small ints
        return self._state >> 3

    def readinto(self, target: Any) -> int:
        filled, target = 0, memoryview(target)
        while filled < len(target):
            if self._position == self._stop:
                self._position = self._random() % 256 * self._item_bytes
                self._stop = self._position + _RUN_BYTES
            count = min(self._stop - self._position, len(target) - filled)
            # Assigning to a part of the frame would make MicroPython move all that follows it.
            part = target[filled : filled + count]
            part[:] = self._table[self._position : self._position + count]
            self._position += count
            filled += count
        return filled


def check(source: Any, arena: Any = None) -> None:
    """Loads a bundle, as `rowcast.load` does. Raises `Error` unless its outputs are exact."""
    vector, takes_stream = _instructions(source)
    with load(source, arena) as network:
        found = [0] * len(vector["checksums"])
        for run in range(vector.get("runs", 1)):
            network.run(frame_for(network, vector, takes_stream, run))
            for index, before in enumerate(found):
                found[index] = crc32(network.stored(index), before)
        for index, checksum in enumerate(vector["checksums"]):
            _expect(found[index] == checksum, "output %d" % index)
        if "state" in vector:
            start = network.state[layout.STATE_START]
            _expect(crc32(memoryview(network.tables)[start:]) == vector["state"], "its state")


def _expect(is_right: bool, place: str) -> None:
    if not is_right:
        raise Error(
            "the self-test failed at %s: run `rowcast flash`, check --board, "
            "or compile with --kernels viper" % place
        )


def frame_for(network: Any, vector: Any, as_stream: bool, run: int = 0) -> Any:
    size = None if as_stream else network.frame_bytes
    return seeded(vector["seed"] + run, vector["readings"], size)


def seeded(seed: int, readings: Any, size: int | None) -> Any:
    """A frame of `size` bytes, or else a stream. A JPEG's `readings` give its width and height."""
    is_jpeg = readings[0] == "jpeg"
    if is_jpeg:
        stream = module("jpeg_selftest").SeededJpeg(SeededFrame(seed), readings[1], readings[2])
    else:
        stream = SeededFrame(seed, readings)
    if size is None:
        return stream
    frame = bytearray(stream.size if is_jpeg else size)
    stream.readinto(frame)
    return frame


def _instructions(source: Any) -> Any:
    from .bundle import Bundle  # here, so that load() can forget it

    bundle = Bundle(source)
    try:
        manifest = bundle.manifest()
    finally:
        bundle.close()
    if "self_test" not in manifest:
        raise Error("the bundle has no self-test: compile it again")
    vector = manifest["self_test"]
    return vector, bool(manifest["frame_rows"]) or vector["readings"][0] == "jpeg"
