"""A step of loading: opens the bundle for good, and allocates the large blocks."""

from __future__ import annotations

import sys
from typing import Any

from . import layout
from .network import Error, Network, forget, module
from .sections import DAMAGED, Sections


def run(network: Any, job: Any, /) -> str:
    bundle = Sections(job[layout.JOB_SOURCE])
    network.file = bundle.file
    network.driver = network.frame_hook = network.bind = network.arena = None
    network.hooks = network.lent = ()
    network.serial = Network.serial = Network.serial + 2 & 0xFFFF
    try:
        lock = __import__("_thread").allocate_lock()
    except ImportError:
        lock = module("unthreaded").allocate_lock()
    network.abort()
    network.guard = [int, lock.release, lock.acquire, 0]  # From here on, it can be closed.
    network.spare = (bytearray(32), bytearray(1))
    network.checks = [0]
    if bundle.mark != job[layout.JOB_MARK]:
        raise Error(DAMAGED)  # It has been replaced since it was checked.
    try:
        _read(network, job, bundle, job[layout.JOB_MANIFEST])
    finally:
        forget("lending", "flash_blocks")
    return "linking"


def _read(network: Any, job: Any, bundle: Any, manifest: Any) -> None:
    source, arena = job[layout.JOB_SOURCE], job[layout.JOB_ARENA]
    if manifest["windows"] and not bundle.file:
        raise Error("this bundle reads its weights from a file: load it by its path")
    if arena is not None or not bundle.file:
        module("lending").borrow(network, manifest, source, arena)
    forget()  # It collects often, since whatever is kept among garbage would split the heap.
    is_free = sys.platform == "esp32" and "rowcast.internal_ram" not in sys.modules
    if "internal" in manifest and is_free and not network.arena:
        network.modules = ("internal_ram",)  # Closing forgets it, which gives the arena back.
        network.arena = module("internal_ram").arena_for(manifest)
    if not job[layout.JOB_IS_PACKED]:  # The arena comes first, before anything can split its block.
        network.arena = network.arena or memoryview(bytearray(manifest["arena"]))
    elif manifest["hooks"] or bundle.view is not None:
        job[layout.JOB_IS_PACKED] = False  # Linking needs the arena, so it will allocate it.
    if "state" in manifest:
        network.tables = _with_room(bundle, manifest["state"][layout.STATE_STOP])
        module("state").run(network.tables, manifest["state"])
    else:
        network.tables = bytes(bundle.section(layout.SECTION_TABLES))
    network.labels = bytes(bundle.section(layout.SECTION_LABELS))
    start, size, _ = bundle.locate(layout.SECTION_WEIGHTS)
    size = size if manifest["mapped"] else manifest.get("held")
    network.weights = 0 if size is None else bundle.read(start, size)
    if "internal_ram" in network.modules and isinstance(network.weights, bytes):
        network.weights = module("internal_ram").weights_for(manifest, network.weights)
    # On a board, only code that is imported from the bundle needs any more of it.
    needed = job[layout.JOB_ENGINE] or "module" in manifest.get("native", ())
    if sys.platform == "esp32" and manifest["windows"] and not needed:
        network.file = module("flash_blocks").run(network.file, source)
    job[layout.JOB_BUNDLE] = bundle if needed or sys.implementation.name != "micropython" else None


def _with_room(bundle: Any, end: int) -> bytearray:
    """The tables, at the start of a block that has room for the state too."""
    tables = bytearray(end)
    start, size, _ = bundle.locate(layout.SECTION_TABLES)
    for at in range(0, size, 256):  # A copy of them all would double their heap.
        part = bundle.read(start + at, min(256, size - at))
        tables[at : at + len(part)] = part
    return tables
