"""Lets an RP2040 or RP2350 write its flash after a network has used the second core.

Before MicroPython 1.25, a write then waits for ever on that core, unless a thread is running there.
"""

import sys


def park_second_core(register: int, mark: int) -> None:
    """The runtime leaves `mark` in the register when it starts its worker on such firmware."""
    if sys.platform == "rp2" and __import__("machine").mem32[register] == mark:
        threads = __import__("_thread")
        lock = threads.allocate_lock()
        lock.acquire()
        try:  # noqa: SIM105
            threads.start_new_thread(lock.acquire, ())  # It waits until the next soft reset.
        except OSError:
            pass  # A thread is there already.
