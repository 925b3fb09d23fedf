"""A board's raw REPL. Everything that deploys or runs reaches the board through this."""

from __future__ import annotations

import ast
import io
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO, TypedDict

from rowcast import layout

from ..errors import RowcastError
from .micropython_version import QUESTION, firmware_of
from .ports import resolve_port
from .scripts import CHUNK_REQUEST, call, encoded, failure, script
from .transports import TRANSPORTS, Transport

# How long a board may stay silent: between bytes of a reply, and while it works on a command.
REPLY_SECONDS = 10
WORK_SECONDS = 60
_BOOT_SECONDS = 2
_LISTEN_SECONDS, _LISTEN_BYTES = 0.01, 1 << 16
_LEAVE_AND_RESTART, _RESTARTED = b"\r\x02\x04", b"soft reboot"
_MAX_CHUNK_BYTES = 12288
_COMMAND_ENDED, _ENTER_RAW_REPL = b"\x04>", b"\r\x01"
_ESP32_CRASHED = (b"Guru Meditation Error", b"\nrst:0x")  # from its panic handler, and its ROM
_WRITE_FLASH = ("storage", "rom")  # the scripts that may do so

_BUSY = (
    "A program is running at {port}, and Ctrl-C does not stop it. If it is main.py, start the "
    "board in safe mode or fix the `except` that catches KeyboardInterrupt. If the board does not "
    "run MicroPython, see `rowcast flash --image`."
)
_SILENT = (
    "MicroPython does not answer at {port} ({error}). Check the cable, reset the board to stop "
    "any program that ignores Ctrl-C, and try again. For a blank board, see "
    "`rowcast flash --image`."
)
_LOST = "The board at {port} stopped answering ({error}). Check the cable, reset it, and try again."


class BoardSummary(TypedDict):
    """What the outcome of every command on a board says about that board."""

    port: str
    micropython: str
    architecture: str


class Connection:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.port = transport.port
        # Either library would wait for ever on a board that stops in mid-reply.
        transport.serial.timeout = transport.serial.write_timeout = REPLY_SECONDS
        self._heard = bytearray()  # during the latest reset
        try:
            self.reset()
        except RowcastError:
            # An ESP32-CAM's usual USB carrier holds it in reset while DTR and RTS are asserted.
            if self._heard or not transport.release_lines():
                raise
            time.sleep(_BOOT_SECONDS)
            self.reset()
        self.firmware = firmware_of(self.execute(QUESTION))

    @property
    def summary(self) -> BoardSummary:
        version, architecture = self.firmware.version, self.firmware.architecture
        return {"port": self.port, "micropython": version, "architecture": architecture}

    def reset(self) -> None:
        """Stops whatever is running, and empties the heap. main.py does not start again."""
        self._scripts: set[str] = set()
        serial, started = self._transport.serial, time.monotonic()
        read, heard = serial.read, self._heard
        heard.clear()

        # Neither library gives up while a program keeps printing.
        def read_in_time(size: int) -> bytes:
            if time.monotonic() > started + 3 * REPLY_SECONDS:
                raise TimeoutError("timed out")
            data: bytes = read(size)
            heard.extend(data)
            if data and heard.endswith(_COMMAND_ENDED):
                # A transfer that was cut short has swallowed the request, along with Ctrl-C.
                serial.write(_ENTER_RAW_REPL)
            return data

        def message() -> str:
            return _BUSY if heard and time.monotonic() > started + REPLY_SECONDS else _SILENT

        serial.read = read_in_time
        try:
            with self._talking(message):
                self._transport.reset(REPLY_SECONDS)
        finally:
            del serial.read

    def recover(self) -> bool:
        """Tries to regain an ESP32, which restarts after a crash, and may be reset after a hang."""
        if not self.firmware.architecture.startswith(("xtensa", "rv32")):
            return False
        transport = self._transport
        # A port on the chip's own USB goes away while it restarts.
        for step in (None, transport.reopen, transport.pulse_reset, transport.reopen):
            with suppress(RowcastError, OSError):
                if step:
                    step()
                time.sleep(_BOOT_SECONDS)
                self.reset()
                return True
        return False

    def execute(self, source: str, seconds: float | None = None) -> str:
        """Returns what the board printed."""
        return self.feed(source, b"", 1, seconds=seconds)

    def evaluate(self, expression: str, seconds: float | None = None) -> Any:
        # The value is on the last line: a module or a driver may print before it.
        printed = self.execute(f"print('\\n' + repr({expression}))", seconds)
        try:
            return ast.literal_eval(printed.rstrip("\r\n").rpartition("\n")[2])
        except (SyntaxError, ValueError):
            raise RowcastError(_LOST.format(port=self.port, error="a garbled reply")) from None

    def require(self, *scripts: str) -> None:
        """Defines the functions in those files of on_board/, until the next reset."""
        for name in scripts:
            if name not in self._scripts:
                if name in _WRITE_FLASH and self.firmware.architecture.startswith(("arm", "rv32")):
                    mark = layout.USED_CORE_REGISTER, layout.USED_CORE_MARK
                    self.ask("parking", "park_second_core", *mark)
                self.execute(script(name))
                self._scripts.add(name)

    def ask(self, name: str, function: str, *arguments: object) -> Any:
        """Calls a function from the file of on_board/ with that name, and returns its result."""
        self.require(name)
        return self.evaluate(call(function, *arguments))

    def free_heap(self) -> int:
        self.execute("import gc")
        return int(self.evaluate("(gc.collect(), gc.mem_free())[1]"))

    def chunk_bytes(self) -> int:
        # A chunk is in RAM both as text and as bytes. Base64 encodes three bytes at a time.
        self.require("receiver")
        return min(_MAX_CHUNK_BYTES, self.free_heap() // 8) // 3 * 3

    def feed(
        self,
        source: str,
        data: bytes,
        chunk_bytes: int,
        on_sent: Callable[[int], None] | None = None,
        seconds: float | None = None,
    ) -> str:
        """Executes source that reads `data` through a Receiver with the same `chunk_bytes`."""
        chunks = [data[at : at + chunk_bytes] for at in range(0, len(data), chunk_bytes)]
        report = on_sent and (lambda count: on_sent(min(count * chunk_bytes, len(data))))
        return self.feed_chunks(source, chunks, report, seconds)

    def feed_chunks(
        self,
        source: str,
        chunks: Sequence[bytes],
        on_sent: Callable[[int], None] | None = None,
        seconds: float | None = None,
    ) -> str:
        """Executes source that asks for these chunks. `on_sent` is told how many have gone."""
        sent, printed = 0, bytearray()

        def consume(byte: bytes) -> None:
            nonlocal sent
            if byte != CHUNK_REQUEST:
                printed.extend(byte)
                if printed.endswith(_ESP32_CRASHED):
                    raise ConnectionResetError("it crashed or restarted")
                return
            self._transport.serial.write(encoded(b"".join(chunks[sent : sent + 1])))
            sent += 1
            if on_sent:
                with redirect_stdout(stdout):
                    on_sent(sent)

        with self._talking() as stdout:
            traceback = self._transport.execute(source, seconds or WORK_SECONDS, consume)
        if traceback:
            raise failure(traceback.decode(errors="replace"))
        return printed.removesuffix(b"\x04").decode(errors="replace")

    def begin(self, source: str) -> None:
        """Starts a program that goes on until `start_main`, and answers `listen` and `tell`."""
        with self._talking():
            self._transport.begin(source)
            self._transport.serial.timeout = _LISTEN_SECONDS

    def listen(self) -> bytes:
        """Returns whatever the program prints within a moment, which may be nothing."""
        with self._guarded():
            return bytes(self._transport.serial.read(_LISTEN_BYTES))

    def tell(self, data: bytes) -> None:
        with self._guarded():
            self._transport.serial.write(data)

    def start_main(self) -> None:
        """Stops whatever is running, and restarts the board so that its main.py runs."""
        with self._guarded():
            serial = self._transport.serial
            serial.timeout = REPLY_SECONDS
            self.reset()
            serial.write(_LEAVE_AND_RESTART)
            serial.read_until(_RESTARTED)

    @contextmanager
    def _talking(self, message: Callable[[], str] = lambda: _LOST) -> Iterator[TextIO]:
        stdout = sys.stdout
        # Both libraries print any reply that they did not expect, which would spoil --json.
        with self._guarded(message), redirect_stdout(io.StringIO()):
            yield stdout

    @contextmanager
    def _guarded(self, message: Callable[[], str] = lambda: _LOST) -> Iterator[None]:
        try:
            yield
        except self._transport.failures as error:
            raise RowcastError(message().format(port=self.port, error=error)) from None


@contextmanager
def connect(port: str | None, transport: str = "mpremote") -> Iterator[Connection]:
    """`port` is anything that mpremote takes, or None for the only board."""
    if transport not in TRANSPORTS:
        raise RowcastError(f"--transport must be one of {', '.join(TRANSPORTS)}.")
    opened = TRANSPORTS[transport](resolve_port(port))
    try:
        yield Connection(opened)
    finally:
        opened.close()
