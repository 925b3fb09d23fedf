"""An arena in several pieces, for a heap that has no free block as large as the whole."""

from __future__ import annotations

from typing import Any

from . import hooks, layout


class Hook(hooks.Hook):
    """`pages` has, for each output: its node, its offset and the bytes in a row."""

    def __init__(
        self, network: Any, manifest: Any, view: Any, spacing: int, slot: int, pages: Any, /
    ) -> None:
        self._network = network
        self._spacing = spacing
        self._slot = slot
        self._alignment = manifest.get("alignment", 4)
        self.outputs = {
            index: page[1:] for page in pages for index in hooks.outputs_of(network, page[0])
        }
        self._pieces = [network.arena]
        given = manifest.get("buffers")
        for size in manifest["pieces"][1:]:
            buffer = given[len(self._pieces)] if given else bytearray(size)
            self._pieces.append(memoryview(buffer)[:size])
        self.prepare(False)

    def prepare(self, kept: bool) -> None:
        for index in range(len(self._pieces)):
            hooks.bind(self._network, self._pieces[index], self._slot + index, self._alignment)

    def view(self, start: int, size: int) -> Any:
        piece = self._pieces[start // self._spacing]
        start %= self._spacing
        return piece[start : start + size]

    def stored(self, index: int) -> Any:
        """It is a copy, since an output's rows may lie in several pieces."""
        offset, row_bytes = self.outputs[index]
        page = memoryview(bytearray(self._network.outputs[index][layout.OUTPUT_BYTES]))
        for row in range(0, len(page), row_bytes):
            page[row : row + row_bytes] = self.view(offset + row, row_bytes)
        return page
