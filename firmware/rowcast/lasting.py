"""Only for stored bundles whose automatic contrast has its levels in the arena, not in state."""

from __future__ import annotations

from typing import Any

from . import hooks


class Hook(hooks.Hook):
    """It keeps a copy outside the arena. The state is all zeros before the first frame."""

    def __init__(
        self, network: Any, manifest: Any, view: Any, node: int, offset: int, size: int, /
    ) -> None:
        self._state = view(offset, size)
        self._copy = bytearray(size)

    def prepare(self, kept: bool) -> None:
        if not kept:
            self._state[hooks.WHOLE] = self._copy

    def finish(self) -> None:
        self._copy[hooks.WHOLE] = self._state
