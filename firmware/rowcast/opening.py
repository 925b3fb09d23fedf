"""The first step of loading: checks the bundle, reads it, and allocates the large blocks."""

from __future__ import annotations

import gc
import sys
from typing import Any

from . import layout
from .network import Error, Network, forget, module

# A network has each of these keys of the manifest as an attribute, if the manifest has it.
_ATTRIBUTES = (
    "outputs", "taps", "frame_bytes", "frame_rows", "view", "camera_is_bgr", "hop_rows",
    "no_background", "decoder", "listener", "state",
)  # fmt: skip


def run(network: Any, job: Any, /) -> None:
    network.file = network.driver = network.frame_hook = network.bind = network.arena = None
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
    try:
        _read(network, job)
    finally:
        forget("bundle", "lending", "format1", "flash_blocks")


def _read(network: Any, job: Any) -> None:
    source, arena = job[layout.JOB_SOURCE], job[layout.JOB_ARENA]
    forget()  # It collects often, since whatever is kept among garbage would split the heap.
    bundle = module("bundle").Bundle(source)
    network.file = bundle.file
    forget()
    manifest = bundle.manifest()
    job[layout.JOB_NEEDS] = manifest["ram"], manifest["arena"]
    manifest.pop("self_test", None)
    if arena is None and not job[layout.JOB_LAST_BYTES] and _is_short(manifest, job):
        job[layout.JOB_LAST_BYTES] = manifest["arena"]
        job[layout.JOB_KEPT] = " ".join(_kept_modules(manifest))
        bundle.close()
        return
    if manifest["windows"] and not bundle.file:
        raise Error("this bundle reads its weights from a file: load it by its path")
    if arena is not None or not bundle.file:
        module("lending").borrow(network, manifest, source, arena)
    describe(network, manifest)
    network.windows = manifest["windows"]
    for window in network.windows:
        if not window[1]:  # It is a seek, into the weights section.
            window[0] += bundle.locate(layout.SECTION_WEIGHTS)[0]
    forget()
    is_free = sys.platform == "esp32" and "rowcast.internal_ram" not in sys.modules
    if "internal" in manifest and is_free and not network.arena:
        network.modules = ("internal_ram",)  # Closing forgets it, which gives the arena back.
        network.arena = module("internal_ram").arena_for(manifest)
    if not job[layout.JOB_LAST_BYTES]:
        network.arena = network.arena or memoryview(bytearray(manifest["arena"]))
    if "state" in manifest:
        network.tables = _with_room(bundle, network.state[layout.STATE_STOP])
        module("state").run(network.tables, network.state)
    else:
        network.tables = bytes(bundle.section(layout.SECTION_TABLES))
    network.labels = bytes(bundle.section(layout.SECTION_LABELS))
    start, size, _ = bundle.locate(layout.SECTION_WEIGHTS)
    size = size if manifest["mapped"] else manifest.get("held")
    network.weights = 0 if size is None else bundle.read(start, size)
    if "internal_ram" in network.modules and isinstance(network.weights, bytes):
        network.weights = module("internal_ram").weights_for(manifest, network.weights)
    job[layout.JOB_MANIFEST] = manifest
    # On a board, only code that is imported from the bundle needs any more of it.
    needed = job[layout.JOB_ENGINE] or "module" in manifest.get("native", ())
    if sys.platform == "esp32" and network.windows and not needed:
        network.file = module("flash_blocks").quickest_reader(network.file, source)
    job[layout.JOB_BUNDLE] = bundle if needed or sys.implementation.name != "micropython" else None


def _with_room(bundle: Any, end: int) -> bytearray:
    """The tables, at the start of a block that has room for the state too."""
    tables = bytearray(end)
    start, size, _ = bundle.locate(layout.SECTION_TABLES)
    for at in range(0, size, 256):  # A copy of them all would double their heap.
        part = bundle.read(start + at, min(256, size - at))
        tables[at : at + len(part)] = part
    return tables


def may_take_arena_last(manifest: Any, /) -> bool:
    """Hooks are built on the arena, and weights in memory are checked through it."""
    if manifest["hooks"] or manifest["mapped"] or "held" in manifest:
        return False
    return bool(manifest["arena"] >= 12288)  # A smaller one has no room for the steps.


def _is_short(manifest: Any, job: Any) -> bool:
    """With RAM to spare the arena comes first, before anything else can split its block."""
    if job[layout.JOB_ENGINE] or "module" in manifest.get("native", ()):
        return False
    free = gc.mem_free() if hasattr(gc, "mem_free") else manifest["ram"]
    # An ESP32's heap is several blocks, so it has no top or bottom.
    return free < manifest["ram"] and sys.platform != "esp32" and may_take_arena_last(manifest)


def _kept_modules(manifest: Any) -> Any:
    names = ["weight_checks"] * bool(manifest["windows"]) + ["state"] * ("state" in manifest)
    if "native" in manifest:
        return names + [manifest["native"].get("sequencer", "machine_sequencer")]
    return names + ["viper_" + name for name in manifest["kernels"] + ["start", "advance"]]


def describe(network: Any, manifest: Any, /) -> None:
    """Gives a network what the manifest says of its input and outputs."""
    for key in _ATTRIBUTES:
        if key in manifest:
            setattr(network, key, manifest[key])
