"""Runs on the unix port as it starts, and gives it a board's flash, ROMFS and power supply."""


def boot(block_bytes, flash_blocks, card_blocks, rom_bytes, rom_style):
    import os
    import sys
    import time

    import vfs

    image, rom_image, fuel = [open(name, "r+b") for name in ("flash.img", "rom.img", "fuel")]  # noqa: SIM115

    def write(file, offset, data):
        fuel.seek(0)
        left = int.from_bytes(fuel.read(4), "little")
        file.seek(offset)
        if not left:
            file.write(data[: len(data) // 2])
            print("\x18")
            time.sleep(60)
        file.write(data)
        fuel.seek(0)
        fuel.write((left - 1).to_bytes(4, "little"))

    # Calling a closure would allocate, and weights are read while the heap is locked.
    class Flash:
        file, size = image, block_bytes

        def __init__(self, first, blocks):
            self.first, self.blocks = first, blocks

        def readblocks(self, block, data, offset):
            self.file.seek((self.first + block) * self.size + offset)
            self.file.readinto(data)

        def writeblocks(self, block, data, offset):
            write(image, (self.first + block) * self.size + offset, data)

        def ioctl(self, request, argument):
            return self.blocks if request == 4 else block_bytes if request == 5 else 0

    class Rom(bytearray):
        def store(self, offset, data):
            write(rom_image, offset, data)
            memoryview(self)[offset : offset + len(data)] = data

        def writeblocks(self, block, data, offset):
            offset += block * block_bytes
            assert bytes(memoryview(self)[offset : offset + len(data)]) == b"\xff" * len(data)
            self.store(offset, data)

        def ioctl(self, request, block):
            if request == 6:
                self.store(block * block_bytes, b"\xff" * block_bytes)
            return block_bytes if request == 5 else 0

    def rom_ioctl(request, partition=0, offset=0, argument=0):
        if request == 2:
            return rom if rom_style == "device" else memoryview(rom)
        if rom_style != "ioctl" or request == 5:
            return -22
        if request == 3:
            assert not offset % block_bytes and argument == block_bytes
            return rom.ioctl(6, offset // block_bytes)
        return block_bytes if request == 6 else rom.writeblocks(0, argument, offset) or 0

    def mount(folder, first, blocks):
        image.seek(first * block_bytes)
        if not any(image.read(2 * block_bytes)):
            vfs.VfsLfs2.mkfs(Flash(first, blocks), progsize=256)
        vfs.mount(vfs.VfsLfs2(Flash(first, blocks), progsize=256), folder or "/")
        os.chdir(folder or "/")
        sys.path.extend([folder, folder + "/lib"] if folder else ["/lib"])

    vfs.umount("/")
    sys.path[:] = ["", ".frozen"]
    mount("/flash" if card_blocks else "", 0, flash_blocks)
    if card_blocks:
        mount("/sdcard", flash_blocks, card_blocks)
    if rom_bytes:
        rom = Rom(rom_bytes)
        rom_image.readinto(rom)
        if bytes(memoryview(rom)[:3]) == b"\xd2\xcd\x31":
            vfs.mount(vfs.VfsRom(rom), "/rom")
        names = {"rom_ioctl": staticmethod(rom_ioctl), "mount": vfs.mount, "umount": vfs.umount}
        sys.modules["vfs"] = type("vfs", (), names)
