"""Runs on the unix port. Updates a bundle in RAM flash, and cuts the power at each write in turn.

It takes "fat" or "littlefs", and the paths of three bundles. It prints the version that the board
has after each cut.
"""

import io
import os
import sys

import vfs

import rowcast
from rowcast import selftest, update
from rowcast.identity import identity_of

IS_FAT = sys.argv[1] == "fat"
BLOCK_BYTES, FLASH_BYTES = (512 if IS_FAT else 4096), 160 * 1024
PATH = "/flash/net.rcb"


class Flash:
    def __init__(self, image):
        self.image, self.writes = bytearray(image), []

    def readblocks(self, block, data, offset=0):
        start = block * BLOCK_BYTES + offset
        data[:] = memoryview(self.image)[start : start + len(data)]

    def writeblocks(self, block, data, offset=0):
        for at in range(0, len(data), 512):
            self.write(block * BLOCK_BYTES + offset + at, bytes(memoryview(data)[at : at + 512]))

    def write(self, start, data):
        self.writes.append((start, data))
        self.image[start : start + len(data)] = data

    def ioctl(self, request, block):
        if request == 6 and not IS_FAT:
            self.write(block * BLOCK_BYTES, b"\xff" * BLOCK_BYTES)
        return {4: FLASH_BYTES // BLOCK_BYTES, 5: BLOCK_BYTES}.get(request, 0)


def boot(image):
    flash = Flash(image)
    if "flash" in os.listdir("/"):
        vfs.umount("/flash")
    vfs.mount(vfs.VfsFat(flash) if IS_FAT else vfs.VfsLfs2(flash, progsize=256), "/flash")
    return flash


def images_after_cuts(image, bundle):
    """FAT relies on the device to write a sector whole. littlefs gets half of the last write."""
    flash = boot(image)
    update.install(io.BytesIO(bundle), PATH)
    image = bytearray(image)
    for start, data in flash.writes:
        if not IS_FAT:
            image[start : start + len(data) // 2] = data[: len(data) // 2]
        yield image
        image[start : start + len(data)] = data
    yield image


def version_that_runs(image):
    boot(image)
    selftest.check(PATH)
    with rowcast.load(PATH) as net:
        version = identity_of(PATH)[1]
        assert net.label(0) == version
    return version


def read(path):
    with open(path, "rb") as file:
        return file.read()


def write(path, data):
    with open(path, "wb") as file:
        file.write(data)


def main():
    old, new, third = map(read, sys.argv[2:])
    flash = Flash(bytes(FLASH_BYTES))
    vfs.VfsFat.mkfs(flash) if IS_FAT else vfs.VfsLfs2.mkfs(flash, progsize=256)
    flash = boot(flash.image)
    # The other files put the spare's entry in another sector of the folder than the bundle's.
    paths = [f"/flash/file{number}.txt" for number in range(20)]
    write(PATH, old)
    for path in paths:
        write(path, path.encode())
    on_spare = None
    for image in images_after_cuts(flash.image, new):
        print(version_that_runs(image), end=" ")
        if read(PATH) not in (old, new):
            on_spare = bytes(image)
        update.install(io.BytesIO(third), PATH)
        assert read(PATH) == third and len(os.listdir("/flash")) == 1 + len(paths)
        assert all(read(path) == path.encode() for path in paths)
    print()
    if on_spare:  # The power fails again, while the next update finishes the copy.
        print(*(version_that_runs(image) for image in images_after_cuts(on_spare, third)))


main()
