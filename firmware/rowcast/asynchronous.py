"""Runs a frame under asyncio."""

from __future__ import annotations

import asyncio
from typing import Any

from .network import Error


class _Task:
    """It holds the arena between steps too, so no other task can start a frame there."""

    def __init__(self, network: Any) -> None:
        self._network = network

    def begin(self, frame: Any) -> None:
        self._network.begin(frame)
        self._network.claim(self, True)

    def step(self, ms: int) -> Any:
        if self._network.driver is not self:
            raise Error("the frame was aborted: run it again")
        return self._network.resume(ms)


async def run(network: Any, frame: Any, ms: int = 10) -> None:
    """Lets other tasks run about every `ms`. If it is cancelled, the frame is dropped."""
    task = _Task(network)
    try:
        network.alone(_Task.begin, task, frame)
        while not network.alone(_Task.step, task, ms):
            await asyncio.sleep(0)
    finally:
        if network.driver is task:
            network.abort()
