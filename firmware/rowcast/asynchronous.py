"""Runs a frame under asyncio."""

from __future__ import annotations

import asyncio
from typing import Any

from . import layout
from .network import Error


class _Task:
    """It holds the arena between steps too, so no other task can start a frame there."""

    def __init__(self, network: Any) -> None:
        self._network = network

    def begin(self, frame: Any) -> None:
        network = self._network
        network._begin(frame)
        network._driver = self
        network._guard[layout.GUARD_CLAIM] = network._serial

    def step(self, ms: int) -> bool:
        if self._network._driver is not self:
            raise Error("the frame was aborted: run it again")
        if not self._network._step(ms):
            return False
        self._network.abort()  # it gives up the claim
        self._network._finished = True
        return True


async def run(network: Any, frame: Any, ms: int = 10) -> None:
    """Lets other tasks run about every `ms`. If it is cancelled, the frame is dropped."""
    task = _Task(network)
    try:
        network._alone(_Task.begin, task, frame)
        while not network._alone(_Task.step, task, ms):
            await asyncio.sleep(0)
    finally:
        if network._driver is task:
            network.abort()
