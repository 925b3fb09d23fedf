"""Reading a file straight from an RP2's flash, on the unix port with real littlefs."""

from support.cameras import on_micropython

PROGRAM = """
import micropython, random, sys, uctypes, vfs
import rowcast
flash_map = rowcast.module("flash_map")

class Flash:
    data = bytearray(4096 * 100)

    def readblocks(self, block, buffer, offset):
        start = 4096 * block + offset
        buffer[:] = memoryview(self.data)[start : start + len(buffer)]

    def writeblocks(self, block, buffer, offset):
        self.data[4096 * block + offset : 4096 * block + offset + len(buffer)] = buffer

    def ioctl(self, request, argument):
        return {4: 100, 5: 4096}.get(request, 0)

def bytearray_at(address, size):
    '''The filesystem ends a flash of 4 MB, and the rest of that is blank.'''
    if size != len(Flash.data):
        return uctypes.bytearray_at(address, size)
    return Flash.data if address + size == 0x10400000 else blank

blank = bytearray(len(Flash.data))
sys.modules["rp2"] = type("Module", (), {"Flash": Flash})
sys.modules["uctypes"] = type("Module", (), {"bytearray_at": bytearray_at})
vfs.VfsLfs2.mkfs(Flash())
files = vfs.VfsLfs2(Flash())
random.seed(0)
for size in (40, 4096, 4100, 8188, 8192, 140_000):
    data = bytes(random.getrandbits(8) for _ in range(size))
    with files.open("net.rcb", "wb") as file:
        file.write(data)
    reader = flash_map.run(files.open("net.rcb", "rb"))
    for start in [0] + [random.randrange(size) & -4 for _ in range(50)] + [size - 4]:
        first, rest = bytearray(min(size - start, 100)), bytearray(max(0, size - start - 100) + 8)
        micropython.heap_lock()
        reader.seek(start)
        count = reader.readinto(first) + reader.readinto(rest)
        micropython.heap_unlock()
        assert count == size - start and first + rest == data[start:] + bytes(8)
    print(type(reader).__name__)
# A file on another filesystem, such as an SD card, is left to that.
Card = type("Card", (Flash,), {"data": bytearray(len(blank))})
vfs.VfsLfs2.mkfs(Card())
card = vfs.VfsLfs2(Card())
with card.open("net.rcb", "wb") as file:
    file.write(bytes(reversed(data)))
other = card.open("net.rcb", "rb")
print(flash_map.run(other) is other)
"""


def test_a_file_is_read_whole_with_no_allocation(tmp_path):
    printed = on_micropython(tmp_path, PROGRAM).split()
    assert printed[1:] == ["FlashReader"] * 5 + ["True"]  # The first file lies in its folder.
