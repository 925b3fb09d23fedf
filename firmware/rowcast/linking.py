"""A step of loading: finds the code, and makes the hooks and the views of the arena."""

from __future__ import annotations

import gc
import sys
from typing import Any

from . import layout
from .network import forget, module

_MAPPING_BYTES = 16384
# A network has each of these keys of the manifest as an attribute, if the manifest has it.
_ATTRIBUTES = (
    "outputs", "taps", "frame_bytes", "frame_rows", "view", "camera_is_bgr", "hop_rows",
    "no_background", "decoder", "listener", "state", "windows",
)  # fmt: skip


def run(network: Any, job: Any, /) -> str:
    engine, _, bundle, manifest = job[layout.JOB_ENGINE : layout.JOB_MARK]
    describe(network, manifest)
    if not job[layout.JOB_IS_PACKED]:
        network.arena = network.arena or memoryview(bytearray(manifest["arena"]))
    job[layout.JOB_BUNDLE] = job[layout.JOB_MANIFEST] = None
    if sys.implementation.name != "micropython":
        engine = engine or module("desktop").engine_for
    if engine:
        engine = engine(bundle, manifest)
        network.rewind, network.advance = engine.start, engine.advance
        network.kernels = engine.kernels
        network.bind = getattr(engine, "bind", None)
    else:
        try:
            _link(network, bundle, manifest)
        except ValueError as error:  # That is how a board refuses an .mpy file.
            raise module("refusals").error(layout.FOREIGN_RUNTIME, error)
    if network.windows:
        network.check_read = module("weight_checks").check
    if network.listener:
        module("listening")
    if network.arena:  # Otherwise `load` allocates it last. The heap's own blocks are aligned.
        _take_arena(network, manifest)
    return "finishing"


def _take_arena(network: Any, manifest: Any) -> None:
    arena = network.arena
    if sys.platform == "rp2" and network.windows and _may_map(network.windows):
        try:
            network.file = module("flash_map").run(network.file)
        except (ImportError, MemoryError):
            pass
        forget("flash_map")
    # Loading takes the arena over from a frame that is paused, though not from one at work.
    guard = network.guard
    release = guard[guard[layout.GUARD_ACQUIRE](0)]
    try:
        if release is guard[layout.GUARD_IDLE]:
            raise module("refusals").error(layout.LOAD_IN_USE)
        guard[layout.GUARD_CLAIM] = 0
        # Rewinding stores the addresses of the arena and the weights, low bytes first.
        alignment = manifest.get("alignment", 4)
        if (
            network.rewind(arena, network.tables, network.weights, 0)
            or (arena[0] | arena[layout.ADDRESS_BYTES * layout.REGION_WEIGHTS]) % alignment
        ):
            raise module("refusals").error(layout.MISALIGNED, alignment)

        def view(start: int, size: int, /) -> Any:
            return arena[start : start + size]

        if manifest["hooks"]:
            view = module("hooks").attach(network, manifest, view)
    finally:
        release()
    network.make_views(view)


def _may_map(windows: Any) -> bool:
    """Reading the flash where it lies is quicker, but takes some RAM that `ram` does not count."""
    forget()
    has_room = gc.mem_free() > _MAPPING_BYTES  # type: ignore[attr-defined]
    return has_room and not any((start | size) & 3 for start, size in windows)


def _link(network: Any, bundle: Any, manifest: Any) -> None:
    if "native" not in manifest:
        # Each function has a module of its own, so only those that a bundle uses cost heap.
        network.rewind = module("viper_start").run
        network.advance = module("viper_advance").run
        network.kernels = [module("viper_" + name).run for name in manifest["kernels"]]
        forget("archive")
        return
    native = manifest["native"]
    if "module" in native or sys.platform == "esp32":
        try:
            network.rewind, network.advance = module("native").run(bundle, native)
        finally:
            forget("native")
    else:
        network.rewind = network.advance = module(native.get("sequencer", "machine_sequencer")).run
    # Native code has already run a unit when it names it, so len() stands in as an idle kernel.
    network.kernels = (len,) * (len(manifest["kernels"]) or 1)


def describe(network: Any, manifest: Any, /) -> None:
    """Gives a network what the manifest says of its input and outputs."""
    for key in _ATTRIBUTES:
        if key in manifest:
            setattr(network, key, manifest[key])
