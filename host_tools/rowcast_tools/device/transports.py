"""The libraries that can speak MicroPython's raw REPL, behind one interface."""

from __future__ import annotations

import struct
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mpremote import commands, main
from mpremote.transport import TransportError

from ..errors import RowcastError
from .ports import device_of, why_closed

_PULSE_SECONDS = 0.1


class Transport:
    """An open port. Its methods raise one of `failures` when the board does not answer."""

    port: str
    failures: tuple[type[BaseException], ...]
    _repl: Any

    @property
    def serial(self) -> Any:
        return self._repl.serial

    def reset(self, seconds: float) -> None:
        """Interrupts any program, and soft-resets into the raw REPL."""
        raise NotImplementedError

    def execute(self, source: str, seconds: float, on_byte: Callable[[bytes], None]) -> bytes:
        """Returns the traceback, if there is one."""
        return bytes(self._repl.exec_raw(source, seconds, on_byte)[1])

    def begin(self, source: str) -> None:
        """Starts source, and does not wait for it to end."""
        self._repl.exec_raw_no_follow(source)

    def release_lines(self) -> bool:
        """Drops DTR and RTS, and returns whether the port has them."""
        if "://" in self.port and not self.port.startswith("rfc2217"):
            return False
        try:
            self.serial.dtr = False  # This goes first, or an ESP32 would start its bootloader.
            self.serial.rts = False
        except OSError:
            return False
        return True

    def pulse_reset(self) -> None:
        """RTS without DTR resets an ESP32, on the usual USB bridges and on its own USB port."""
        serial = self.serial
        dtr, rts = serial.dtr, serial.rts
        serial.dtr, serial.rts = False, True
        time.sleep(_PULSE_SECONDS)
        serial.rts, serial.dtr = rts, dtr

    def reopen(self) -> None:
        self.serial.close()
        self.serial.open()

    def close(self) -> None:
        for step in (self._repl.exit_raw_repl, self._repl.close):
            with suppress(OSError):
                step()
        self.serial.close()  # mpremote leaves it open if the board was unplugged


class _Mpremote(Transport):
    failures = (TransportError, OSError, struct.error)

    def __init__(self, port: str) -> None:
        state = main.State()
        with suppress(commands.CommandError, ValueError):
            if port != "list":  # which would print the ports and connect to none
                commands.do_connect(state, Namespace(device=[port]))
        if state.transport is None:
            raise RowcastError(why_closed(port))
        self._repl, self.port = state.transport, state.transport.device_name

    def reset(self, seconds: float) -> None:
        self._repl.enter_raw_repl(soft_reset=True, timeout_overall=seconds)


class _Ampy(Transport):
    def __init__(self, port: str) -> None:
        try:
            from ampy.pyboard import Pyboard, PyboardError  # type: ignore[import-untyped]
        except ImportError:
            raise RowcastError(
                "The ampy transport is not installed. Run `pip install 'rowcast[ampy]'`."
            ) from None
        self.failures, self.port = (PyboardError, OSError), device_of(port)
        if "://" in self.port:
            raise RowcastError(f"ampy opens only serial ports. Use mpremote for {self.port}.")
        try:
            self._repl = Pyboard(self.port)
        except PyboardError:
            raise RowcastError(why_closed(port)) from None

    def reset(self, seconds: float) -> None:
        self._repl.enter_raw_repl()


TRANSPORTS: dict[str, Callable[[str], Transport]] = {"mpremote": _Mpremote, "ampy": _Ampy}
