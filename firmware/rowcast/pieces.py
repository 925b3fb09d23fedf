"""An arena in several pieces, for a heap that has no free block as large as the whole."""

from __future__ import annotations

from typing import Any

from . import hooks


class Hook(hooks.Hook):
    """`pages` has, for each output: its node, its offset and the bytes in a row."""

    def __init__(self, network: Any, manifest: Any, spacing: int, slot: int, pages: Any) -> None:
        super().__init__(network, manifest, 0, 0, 0)
        self.spacing = spacing
        self.slot = slot
        self.pages = pages
        self.pieces = [network._arena]
        given = manifest.get("buffers")
        for size in manifest["pieces"][1:]:
            buffer = given[len(self.pieces)] if given else bytearray(size)
            self.pieces.append(memoryview(buffer)[:size])
        self.begin()
        network._view = self._view

    def begin(self) -> None:
        for index in range(len(self.pieces)):
            self.bind(self.pieces[index], self.slot + index, 4)

    def _view(self, start: int, size: int) -> Any:
        for node, offset, row_bytes in self.pages:
            if start == -1 - node:
                page = memoryview(bytearray(size))
                for row in range(0, size, row_bytes):
                    page[row : row + row_bytes] = self._view(offset + row, row_bytes)
                return page
        piece = self.pieces[start // self.spacing]
        start %= self.spacing
        return piece[start : start + size]
