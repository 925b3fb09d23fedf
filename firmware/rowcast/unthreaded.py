"""Stands in for `_thread` on firmware without threads."""

from __future__ import annotations


class allocate_lock:
    """A callback ends before what it interrupted goes on, so a flag is enough."""

    _free = True

    def acquire(self, wait: int) -> bool:
        free = self._free
        self._free = False
        return free

    def release(self) -> None:
        self._free = True
