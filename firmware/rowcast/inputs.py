"""Gives a network with several inputs `inputs`: each one's name, start and size in the frame."""

from __future__ import annotations

from typing import Any

from . import hooks


class Hook(hooks.Hook):
    def __init__(self, network: Any, manifest: Any, view: Any, /, *places: Any) -> None:
        network.inputs = places
