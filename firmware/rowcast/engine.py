"""Finds a bundle's machine code on a board. In CPython, rowcast.desktop does that."""

from __future__ import annotations

from typing import Any

from .bundle import Bundle
from .network import Error, module


def _function(name: str) -> Any:
    """Each has a module of its own, so only those that a bundle uses cost heap."""
    try:
        return module("viper_" + name).run
    except (ImportError, ValueError) as error:
        raise Error("the runtime does not suit this board or bundle (%s): flash it again" % error)


class Engine:
    def __init__(self, bundle: Bundle, manifest: Any, /) -> None:
        if "native" not in manifest:
            self.start = _function("start")
            self.advance = _function("advance")
            self.kernels = tuple(map(_function, manifest["kernels"]))
            return
        try:
            self.start, self.advance = module("native").functions_of(bundle, manifest["native"])
        except ImportError:
            raise Error("the runtime does not suit this bundle: flash it again")
        # Native code has already run a unit when it names it, so len() stands in as an idle kernel.
        self.kernels = (len,) * max(1, len(manifest["kernels"]))
