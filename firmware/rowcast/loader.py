"""Fills in a Network. A board forgets this module, and those it imports, after each load."""

from __future__ import annotations

import sys
from typing import Any

from . import layout
from .bundle import Bundle
from .network import Error, Network, forget

if sys.implementation.name == "micropython":
    from .engine import Engine
else:
    from .desktop import engine_for as Engine  # type: ignore[assignment]


def fill(network: Network, source: Any, arena: Any, engine: Any) -> None:
    bundle = Bundle(source)
    network._file = bundle.file
    forget()  # before each step: what is kept among garbage would split the heap
    network._manifest = manifest = bundle.manifest()
    if manifest["windows"] and not bundle.file:
        raise Error("this bundle reads its weights from a file: load it by its path")
    if arena is not None:
        manifest["buffers"] = pieces = arena if isinstance(arena, (list, tuple)) else [arena]
        if len(pieces) < len(manifest["pieces"]):
            raise Error("the arena must be a list of bytearrays of %s bytes" % manifest["pieces"])
        for piece, size in zip(pieces, manifest["pieces"]):
            _check_arena(piece, size)
        arena = pieces[0]
    forget()
    arena = bytearray(manifest["arena"]) if arena is None else arena
    linked = (engine or Engine)(bundle, manifest)
    network._start, network._advance = linked.start, linked.advance
    network._kernels = linked.kernels
    network._bind = getattr(linked, "bind", None)  # only CPython's engines have one
    network._tables = bytes(bundle.section(layout.SECTION_TABLES))
    network._labels = bytes(bundle.section(layout.SECTION_LABELS))
    network._weights = bundle.section(layout.SECTION_WEIGHTS) if manifest["mapped"] else 0
    network._outputs = manifest["outputs"]
    for output in network._outputs:
        _add_class_axis(output)
    network.taps = manifest["taps"]
    network.frame_bytes = manifest["frame_bytes"]
    for name, value in manifest.get("attributes", {}).items():
        setattr(network, name, value)
    network._serial = Network._serial = Network._serial + 2 & 0xFFFF
    network.hooks = []
    network.abort()
    network._spare = (bytearray(32), bytearray(1))
    network._arena = memoryview(arena)[: manifest["arena"]]
    if linked.start(network._arena, network._tables, network._weights, 0):
        raise Error("align the arena and a mapped bundle to 4 bytes")
    for entry in manifest["hooks"]:
        forget()
        network.hooks.append(_hook(entry[0])(network, manifest, *entry[1:]))
    # Slicing allocates, so every view that a frame needs is made here.
    weights_at = bundle.locate(layout.SECTION_WEIGHTS)[0]
    for extents in (manifest["windows"], manifest["frame_rows"]):
        for index, (start, size) in enumerate(extents):
            extents[index] = network._view(start, size) if size else weights_at + start
    network._windows, network._frame_rows = manifest["windows"], manifest["frame_rows"]
    network._manifest = None


def shortage(manifest: Any, free: int) -> Error:
    forget("loader", "bundle", "engine")
    return Error(
        "out of memory: it needs %d bytes (%d in one piece), %d more while it loads, and %d were "
        "free: load it earlier, or compile with a lower --ram or with --pieces"
        % (manifest["ram"], manifest["arena"], layout.LOADING_BYTES, free)
    )


def _add_class_axis(output: Any) -> None:
    """Adds the class step and the number of classes to an output's entry, if it leaves them out."""
    shape = output[5]
    classes = shape[1] if shape[2:] == [1, 1] else shape[-1] if shape else 1
    output.extend([1, classes][len(output) - 6 :])


def _hook(name: str) -> Any:
    try:
        return __import__("rowcast." + name, None, None, ("Hook",)).Hook
    except ImportError:
        raise Error("the runtime lacks its %s module: flash it again" % name)


def _check_arena(arena: Any, size: int) -> None:
    try:
        last = memoryview(arena)[size - 1 : size]
        last[0] = last[0]
        if len(bytes(last)) == 1:
            return
    except (TypeError, IndexError):
        pass
    raise Error("the arena must be a bytearray of at least %d bytes" % size)
