"""A stand-in board that real mpremote can drive: the unix port behind a pseudo-terminal.

Its flash is littlefs in an image file. A soft reset ends the unix port, so a relay starts it
again and prints what a board would. Ctrl-C restarts it too, which is harsher than on a board.
"""

import os
import pty
import select
import subprocess
import threading
import tty

BLOCK_BYTES = 4096
_INTERRUPT, _RAW_REPL = b"\x03", b"\x01"

_BOOT = """
def boot(image, block_bytes, blocks):
    import os, sys, vfs

    # Calling a closure would allocate, and weights are read while the heap is locked.
    class Flash:
        file, size = image, block_bytes

        def readblocks(self, block, data, offset):
            self.file.seek(block * self.size + offset)
            self.file.readinto(data)

        def writeblocks(self, block, data, offset):
            self.file.seek(block * self.size + offset)
            self.file.write(data)

        def ioctl(self, request, argument):
            return blocks if request == 4 else block_bytes if request == 5 else 0

    if not any(image.read(2 * block_bytes)):
        vfs.VfsLfs2.mkfs(Flash(), progsize=256)
    vfs.umount("/")
    vfs.mount(vfs.VfsLfs2(Flash(), progsize=256), "/")
    os.chdir("/")
    sys.path[:] = ["", ".frozen", "/lib"]

boot(open("flash.img", "r+b"), %d, %d)
del boot
"""


class PtyBoard:
    def __init__(self, micropython, folder, flash_blocks=352, heap_bytes=400_000):
        self._folder = folder
        (folder / "flash.img").write_bytes(bytes(BLOCK_BYTES * flash_blocks))
        boot = _BOOT % (BLOCK_BYTES, flash_blocks)
        self._command = [micropython, "-X", f"heapsize={heap_bytes}", "-i", "-c", boot]
        # Holding the far end open keeps the port alive between connections.
        self._near, self._far = pty.openpty()
        tty.setraw(self._far)
        self.port = os.ttyname(self._far)
        self.tamper = lambda data: data  # sees all that the host sends
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._relay, daemon=True)

    def __enter__(self):
        self._start()
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._thread.join()
        self._kill()
        os.close(self._near)
        os.close(self._far)

    def _start(self):
        self._process = subprocess.Popen(
            self._command,
            bufsize=0,
            cwd=self._folder,
            env={**os.environ, "HOME": str(self._folder)},  # for the REPL's history file
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def _kill(self):
        with self._process:
            self._process.kill()

    def _relay(self):
        while not self._stopped.is_set():
            ready, _, _ = select.select([self._near, self._process.stdout], [], [], 0.05)
            if self._process.stdout in ready:
                self._to_host(self._process.stdout.read(4096))
            elif ready:
                self._to_board(self.tamper(os.read(self._near, 4096)))

    def _to_host(self, data):
        if not data:
            self._kill()
            self._start()
            self._process.stdin.write(_RAW_REPL)
        os.write(self._near, data or b"MPY: soft reboot\r\n")

    def _to_board(self, data):
        _, interrupt, rest = data.rpartition(_INTERRUPT)
        if interrupt:
            self._kill()
            self._start()
        self._process.stdin.write(rest)
