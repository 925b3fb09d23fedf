"""The decoder that a bundle holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Decoder(NamedTuple):
    name: str  # one of `rowcast.decoding.DECODERS`
    settings: Mapping[str, object]  # keyword arguments of its function

    def stored(self) -> tuple[str, list[tuple[str, object]]]:
        """As the manifest has it. Pairs take less of a board's heap than a dictionary."""
        return self.name, list(self.settings.items())
