"""Runs a frame under asyncio."""

from __future__ import annotations

import asyncio
from typing import Any


async def run(network: Any, frame: Any, ms: int = 10) -> None:
    """Lets other tasks run about every `ms`. If it is cancelled, the frame is dropped."""
    network.start(frame)
    try:
        while not network.step(ms):
            await asyncio.sleep(0)
    except BaseException:
        network.abort()
        raise
