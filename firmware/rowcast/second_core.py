"""Starts the worker on an RP2040's or RP2350's second core, and stops it with the last network.

Without a worker, the first core makes both calls of each pair. A pair may have a read between
its calls, so the worker can be at work while `resume` runs. It never is once that has returned.
"""

from __future__ import annotations

import sys
import time
from array import array
from typing import Any

from . import hooks, layout
from .network import Network

# This module may be forgotten while a network still uses it, so what they share is kept there.
_SHARED = "rowcast_worker"
_STACK = "rowcast_stack"
# Such firmware interrupts the second core at each flash write, even after its thread has ended.
_IS_OLD_FIRMWARE = sys.implementation.version < (1, 25)


class Hook(hooks.Hook):
    """`slot` is the address slot where the sequencer looks for the mailbox."""

    def __init__(self, network: Any, manifest: Any, view: Any, slot: int, /) -> None:
        self._network = network
        self._slot = slot
        self._run = network.advance
        self._mailbox = array("i", (0, 0, 0, 0, 0))
        self._users: Any = []
        network.cores = self._cores
        if sys.platform == "rp2":
            # Unlike detach(), close() is also reached while a frame is at work in the arena.
            network.close = self._close
            network.resume = self._resume
            network.step = self._step
            if network.lent:
                network.advance = self._advance_alone
            modules: Any = sys.modules
            self._mailbox, self._users = modules.setdefault(_SHARED, (self._mailbox, []))
            self._users.append(network.serial)
            if not self._mailbox[layout.MAILBOX_USER]:
                self._start()

    def _cores(self) -> int:
        return 2 if self._mailbox[layout.MAILBOX_USER] else 1

    def _start(self) -> None:
        threads = __import__("_thread")
        before = threads.stack_size(layout.WORKER_STACK_BYTES)
        try:
            threads.start_new_thread(self._run, (self._mailbox, 0))
            self._mailbox[layout.MAILBOX_USER] = layout.WORKER_FREE
            sys.modules.pop(_STACK, None)
            if _IS_OLD_FIRMWARE:
                __import__("machine").mem32[layout.USED_CORE_REGISTER] = layout.USED_CORE_MARK
        except OSError:
            pass  # The program has a thread of its own there.
        finally:
            threads.stack_size(before)

    def prepare(self, kept: bool) -> None:
        if not kept or self._network.bind:
            hooks.bind(self._network, self._mailbox, self._slot, 4)

    def _resume(self, ms: int | None, just_begun: bool = False, /) -> bool:
        run = self._run
        if not run:
            return Network.resume(self._network, ms, just_begun)
        arena = self._network.arena
        try:
            return Network.resume(self._network, ms, just_begun)
        finally:
            run(self._mailbox, arena, 0)

    def _step(self, ms: int | None = 10) -> Any:
        return self._network.alone(Hook._resume, self, ms)

    def _advance_alone(self, arena: Any, /) -> Any:
        """A callback could resize a buffer of the caller's, so the worker ends before a read."""
        action = self._run(arena)
        self._run(self._mailbox, arena, 0)
        return action

    def _close(self) -> None:
        network, mailbox = self._network, self._mailbox
        if network.serial in self._users:
            self._users.remove(network.serial)
            if not self._users:
                del sys.modules[_SHARED]
                if mailbox[layout.MAILBOX_USER]:
                    self._stop()
        Network.close(network)

    def _stop(self) -> None:
        mailbox = self._mailbox
        if _IS_OLD_FIRMWARE:
            self._keep_stack()
        while mailbox[layout.MAILBOX_JOB]:
            pass  # A callback may close the network during a read.
        mailbox[layout.MAILBOX_USER] = 0
        mailbox[layout.MAILBOX_JOB] = layout.JOB_STOP
        self._run(mailbox, 0, 0)
        while mailbox[layout.MAILBOX_JOB]:
            pass
        time.sleep(0.002)  # MicroPython frees the core just after the worker returns.

    def _keep_stack(self) -> None:
        """Those interrupts use the dead thread's stack, so the collector must never free it.

        It keeps a block whose start it sees. The stack starts within the zeros that lie below its
        used part, and any other block that starts there holds nothing.
        """
        while not self._mailbox[layout.MAILBOX_STACK]:
            pass
        words = __import__("machine").mem32
        end = start = self._mailbox[layout.MAILBOX_STACK] - layout.WORKER_STACK_BYTES + 1024 & -16
        while end - start < 1024 and not words[start - 4]:
            start -= 4
        modules: Any = sys.modules
        modules[_STACK] = array("i", range(start + 15 & -16, end, 16))

    def detach(self, network: Any, /) -> None:
        self._run = None
