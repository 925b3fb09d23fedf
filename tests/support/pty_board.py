"""A stand-in board that real mpremote and ampy can drive: the unix port behind a pseudo-terminal.

Its flash is littlefs in an image file. A soft reset ends the unix port, so a relay starts it
again and prints what a board would. Ctrl-C restarts it too, which is harsher than on a board.
"""

import os
import pty
import select
import subprocess
import threading
import tty
from pathlib import Path

BLOCK_BYTES = 4096
_RAW_REPL, _FRIENDLY_REPL, _INTERRUPT = b"\x01", b"\x02", b"\x03"
_RAW_PROMPT, _POWER_CUT = b"to exit\r\n>", b"\x18"
_BOOT = Path(__file__).with_name("pty_board_boot.py").read_text("utf-8")


class PtyBoard:
    """`rom` is the first contents of a ROMFS partition, which firmware offers as `rom_style`.

    With `card_blocks`, it mounts its flash and an SD card as an OpenMV does.
    """

    def __init__(
        self,
        micropython,
        folder,
        flash_blocks=352,
        heap_bytes=400_000,
        rom=b"",
        rom_style="device",
        card_blocks=0,
    ):
        self._folder = folder
        (folder / "flash.img").write_bytes(bytes(BLOCK_BYTES * (flash_blocks + card_blocks)))
        (folder / "rom.img").write_bytes(rom)
        self.cut_power_after(None)
        settings = (BLOCK_BYTES, flash_blocks, card_blocks, len(rom), rom_style)
        boot = f"{_BOOT}\nboot{settings}\ndel boot"
        self._command = [micropython, "-X", f"heapsize={heap_bytes}", "-i", "-c", boot]
        self.tamper = lambda data: data  # sees all that the host sends
        self.received = 0
        self.unplug_at = None  # the cable is pulled when `received` reaches this

    def __enter__(self):
        # Holding the far end open keeps the port alive between connections.
        self._near, self._far = pty.openpty()
        tty.setraw(self._far)
        self.port = os.ttyname(self._far)
        self._is_raw = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._start()
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._thread.join()
        os.close(self._far)

    def replug(self, images=None):
        """Powers the board up again, perhaps on another port, and perhaps as `images` saved it."""
        self.__exit__()
        for name, data in (images or {}).items():
            (self._folder / name).write_bytes(data)
        self.unplug_at = None
        self.cut_power_after(None)
        self.__enter__()

    def images(self):
        return {name: (self._folder / name).read_bytes() for name in ("flash.img", "rom.img")}

    def cut_power_after(self, writes):
        self._fuel = 1 << 30 if writes is None else writes
        with open(self._folder / "fuel", "wb") as file:
            file.write(self._fuel.to_bytes(4, "little"))

    @property
    def writes(self):
        """How many times the flash was written or erased since `cut_power_after`."""
        return self._fuel - int.from_bytes((self._folder / "fuel").read_bytes(), "little")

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

    def _restart(self):
        """Returns what the board prints on its way back to the raw REPL, if it was there."""
        self._kill()
        self._start()
        printed = b""
        if self._is_raw:
            self._process.stdin.write(_RAW_REPL)
            while not printed.endswith(_RAW_PROMPT) and (more := self._process.stdout.read(4096)):
                printed += more
        return printed

    def _relay(self):
        while not self._stopped.is_set():
            ready, _, _ = select.select([self._near, self._process.stdout], [], [], 0.01)
            if self._process.stdout in ready:
                self._to_host(self._process.stdout.read(4096))
            elif ready:
                self._to_board(self.tamper(os.read(self._near, 4096)))
        self._kill()
        os.close(self._near)

    def _to_host(self, data):
        if _POWER_CUT in data:
            self._stopped.set()
        else:
            os.write(self._near, data or b"MPY: soft reboot\r\n" + self._restart())

    def _to_board(self, data):
        self.received += len(data)
        if self.unplug_at is not None and self.received >= self.unplug_at:
            data = data[: len(data) - (self.received - self.unplug_at)]
            self._stopped.set()
        _, interrupt, rest = data.rpartition(_INTERRUPT)
        if interrupt:
            self._restart()
        if _RAW_REPL in rest or _FRIENDLY_REPL in rest:
            self._is_raw = rest.rfind(_RAW_REPL) > rest.rfind(_FRIENDLY_REPL)
        self._process.stdin.write(rest)
