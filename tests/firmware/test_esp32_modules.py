"""The runtime's modules for an ESP32, on the unix port with real littlefs."""

import re

from rowcast_tools.codegen.board_package.build import module_source
from support.cameras import on_micropython

# The unix port's words are twice as wide, so a plain slice stands in for the viper function.
PROGRAM = """
import micropython, random, sys, vfs
from rowcast import block_reader, flash_blocks

class Partition:
    data, reads, is_writable = bytearray(4096 * 100), 0, True
    find = staticmethod(lambda kind, label: [flash])

    def readblocks(self, block, buffer, offset):
        self.reads += 1
        buffer = buffer if len(buffer) else self.part
        start = 4096 * block + offset
        buffer[:] = memoryview(self.data)[start : start + len(buffer)]

    def writeblocks(self, block, buffer, offset):
        assert self.is_writable
        self.data[4096 * block + offset : 4096 * block + offset + len(buffer)] = buffer

    def ioctl(self, request, argument):
        assert self.is_writable or request != 6
        return {4: 100, 5: 4096}.get(request, 0)

def aim(fields, window, start, size):
    flash.part = memoryview(window)[start : start + size]
    return size

setattr(block_reader, AIM, aim)
sys.modules["esp32"] = type("Module", (), {"Partition": Partition})
flash = Partition()
vfs.VfsLfs2.mkfs(flash)
files = vfs.VfsLfs2(flash)
random.seed(0)
for size in (40, 4096, 4097, 8188, 8189, 140_000):
    data = bytes(random.getrandbits(8) for _ in range(size))
    flash.is_writable = True
    with files.open("net.rcb", "wb") as file:
        file.write(data)
    flash.is_writable = False
    reader = flash_blocks.run(files.open("net.rcb", "rb"), "/net.rcb")
    for start in [0] + [random.randrange(size) for _ in range(50)] + [size - 1]:
        first, rest = bytearray(min(size - start, 100)), bytearray(max(0, size - start - 100))
        flash.reads = 0
        micropython.heap_lock()
        reader.seek(start)
        micropython.heap_unlock()
        reader.readinto(first)
        reader.readinto(rest)
        assert first + rest == data[start:] and flash.reads <= size // 4000 + 3
    print(type(reader).__name__)
# A file of the same name on another filesystem, such as an SD card, is left to that.
other = __import__("io").BytesIO(bytes(len(data)))
print(flash_blocks.run(other, "/net.rcb") is other)
"""


def test_a_file_is_read_whole_in_few_reads_and_nothing_is_written(tmp_path):
    aim = re.search(r"viper\ndef (\w+)", module_source("block_reader", True))[1]
    printed = on_micropython(tmp_path, f"AIM = {aim!r}\n{PROGRAM}").split()
    assert printed[1:] == ["BlockReader"] * 5 + ["True"]  # The first file lies in its folder.


def test_the_built_runtime_finds_executable_ram_on_the_data_bus(tmp_path):
    program = """
from rowcast import internal_ram
for chip in ("esp32", "esp32s3", "esp32s2"):
    internal_ram.module = lambda name: type("Native", (), {"chip_of": lambda machine: chip})
    print([hex(internal_ram.data_address(at, 256)) for at in (0x400A0000, 0x40378000, 0x40090000)])
"""
    assert on_micropython(tmp_path, program).splitlines() == [
        "['0x3fffff00', '0x0', '0x0']",
        "['0x0', '0x3fc88000', '0x0']",
        "['0x0', '0x0', '0x0']",
    ]
