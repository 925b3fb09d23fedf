"""The board's half of device.romfs. Firmware offers a partition as a block device or by ioctl."""

import os
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .receiver import Receiver

_FOLDER, _FILE, _DATA, _POINTER = 4, 5, 2, 3
_PARTITION, _ERASE, _WRITE, _FINISH, _ERASE_BYTES = 2, 3, 4, 5, 6
_DEVICE_BLOCK_BYTES, _DEVICE_ERASE = 5, 6

rom_ioctl: "Any" = getattr(__import__("vfs"), "rom_ioctl", lambda *arguments: -1)
partition = rom_ioctl(_PARTITION, 0)
is_device = hasattr(partition, "ioctl")
rom = memoryview(b"" if isinstance(partition, int) else partition)
erase_bytes = partition.ioctl(_DEVICE_BLOCK_BYTES, 0) if is_device else rom_ioctl(_ERASE_BYTES, 0)
page = memoryview(bytearray(max(1, min(erase_bytes, 1024))))


def geometry() -> "tuple[int, int]":
    return len(rom), erase_bytes


def number(at: int) -> "tuple[int, int]":
    value = 0
    for place in range(at, at + 16):
        value = value << 7 | rom[place] & 127
        if rom[place] < 128:
            return value, place + 1
    raise IndexError


def records(at: int, stop: int) -> "Any":
    while at < stop:
        kind, payload = number(at)
        size, payload = number(payload)
        if not kind or payload + size > stop:
            raise IndexError
        yield kind, at, payload, payload + size
        at = payload + size


def listing(at: int, stop: int, base: int, headers: "list[tuple[int, int]]") -> "Any":
    """A name and a listing for each folder; a name, an offset and a size for each file."""
    entries: list[Any] = []
    for kind, start, payload, end in records(at, stop):
        headers.append((start, payload))
        if kind not in (_FOLDER, _FILE):
            continue
        length, payload = number(payload)
        name = bytes(rom[payload : payload + length])
        headers.append((start, payload + length))
        if kind == _FOLDER:
            entries.append((name, listing(payload + length, end, base, headers)))
            continue
        for form, header, data, data_end in records(payload + length, end):
            headers.append((header, data_end if form == _POINTER else data))
            if form == _DATA:
                entries.append((name, (data, data_end - data)))
            elif form == _POINTER:
                size, offset_at = number(data)
                entries.append((name, (base + number(offset_at)[0], size)))
    return entries


def contents() -> "Any":
    """The listing, and where its records' headers lie. None if the partition is not ours to use."""
    headers: list[tuple[int, int]] = []
    if bytes(rom[:3]) != b"\xd2\xcd\x31":
        return ([], []) if bytes(rom[:16]) in (b"\xff" * 16, bytes(16)) else None
    try:
        _, _, base, stop = next(records(0, len(rom)))
        return listing(base, stop, base, headers), headers
    except IndexError:
        return None


def checksum(at: int, size: int) -> int:
    return crc32(rom[at : at + size])


def checked(status: "int | None") -> None:
    if status and status < 0:
        raise OSError(-status)


def program(at: int, size: int, source: "Any") -> None:
    """Fills whole blocks from `at` with what `source.readinto` gives."""
    for offset in range(at, at + size, len(page)):
        block, within = divmod(offset, erase_bytes)
        if not within:
            checked(
                partition.ioctl(_DEVICE_ERASE, block)
                if is_device
                else rom_ioctl(_ERASE, 0, offset, erase_bytes)
            )
        source.readinto(page)
        checked(
            partition.writeblocks(block, page, within)
            if is_device
            else rom_ioctl(_WRITE, 0, offset, page)
        )
    if not is_device:
        rom_ioctl(_FINISH, 0)  # Only some ports need this, and the others refuse it.


def receive_in_rom(at: int, size: int, chunk_bytes: int) -> None:
    program(at, size, Receiver(size, chunk_bytes))


class RomReader:
    def __init__(self, at: int, size: int) -> None:
        self._left = rom[at : at + size]

    def readinto(self, target: memoryview) -> None:
        count = min(len(target), len(self._left))
        target[:count] = self._left[:count]
        self._left = self._left[count:]


def copy_in_rom(source: int, target: int, size: int) -> bool:
    program(target, size, RomReader(source, size))
    return checksum(source, size) == checksum(target, size)


def write_index(journal: str) -> None:
    """The file stays until the index is whole, so that a later push can finish the job."""
    folder, _, name = journal.rpartition("/")
    if name not in os.listdir(folder or "/"):
        return
    with open(journal, "rb") as file:
        program(0, os.stat(journal)[6], file)
    os.remove(journal)
