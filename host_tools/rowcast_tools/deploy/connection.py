"""A board's raw REPL. Everything that deploys or runs reaches the board through this."""

from __future__ import annotations

import ast
import io
import struct
import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from mpremote.transport import TransportError

from ..errors import RowcastError
from .firmware import QUESTION, firmware_of
from .ports import open_port, resolve_port
from .scripts import CHUNK_REQUEST, failure

# How long a board may stay silent: between bytes of a reply, and while it works on a command.
REPLY_SECONDS = 10
WORK_SECONDS = 60


class Connection:
    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self.port: str = transport.device_name
        # mpremote would wait for ever on a board that stops in mid-reply.
        transport.serial.timeout = transport.serial.write_timeout = REPLY_SECONDS
        self.reset()
        self.firmware = firmware_of(self.execute(QUESTION))

    def reset(self) -> None:
        """Stops whatever is running, and empties the heap. main.py does not start again."""
        with self._talking():
            self._transport.enter_raw_repl(soft_reset=True, timeout_overall=REPLY_SECONDS)

    def execute(self, source: str, seconds: float = WORK_SECONDS) -> str:
        """Returns what the board printed."""
        return self.feed(source, b"", 1, seconds=seconds)

    def evaluate(self, expression: str) -> Any:
        return ast.literal_eval(self.execute(f"print(repr({expression}))").strip())

    def feed(
        self,
        source: str,
        data: bytes,
        chunk_bytes: int,
        on_sent: Callable[[int], None] | None = None,
        seconds: float = WORK_SECONDS,
    ) -> str:
        """Executes source that reads `data` through a Receiver with the same `chunk_bytes`."""
        unsent, printed = io.BytesIO(data), bytearray()

        def consume(byte: bytes) -> None:
            if byte != CHUNK_REQUEST:
                printed.extend(byte)
                return
            self._transport.serial.write(b64encode(unsent.read(chunk_bytes)))
            if on_sent:
                with redirect_stdout(stdout):
                    on_sent(unsent.tell())

        with self._talking() as stdout:
            _, traceback = self._transport.exec_raw(source, seconds, consume)
        if traceback:
            raise failure(traceback.decode(errors="replace"))
        return printed.removesuffix(b"\x04").decode(errors="replace")

    @contextmanager
    def _talking(self) -> Iterator[TextIO]:
        stdout = sys.stdout
        try:
            # mpremote prints any reply that it did not expect, which would spoil --json.
            with redirect_stdout(io.StringIO()):
                yield stdout
        except (TransportError, OSError, struct.error) as error:
            raise RowcastError(
                f"MicroPython does not answer at {self.port} ({error}). Check the cable and "
                "that the board runs MicroPython, reset it, and try again."
            ) from None


@contextmanager
def connect(port: str | None) -> Iterator[Connection]:
    """`port` is anything that mpremote takes, or None for the only board."""
    transport = open_port(resolve_port(port))
    try:
        yield Connection(transport)
    finally:
        with suppress(OSError):
            transport.exit_raw_repl()
        with suppress(OSError):
            transport.close()
        transport.serial.close()  # mpremote leaves it open if the board was unplugged
