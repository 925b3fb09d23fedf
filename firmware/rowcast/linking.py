"""The second step of loading: finds the code, and makes the hooks and the views of the arena."""

from __future__ import annotations

import gc
import sys
from typing import Any

from . import layout
from .network import forget, module

_MAPPING_BYTES = 16384


def run(network: Any, job: Any, /) -> None:
    bundle, engine, manifest = job[layout.JOB_BUNDLE : layout.JOB_NEEDS]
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
    arena = network.arena
    if not arena:
        return  # `load` allocates it last. The heap's own blocks are aligned.
    if sys.platform == "rp2" and network.windows and _may_map(network.windows):
        try:
            network.file = module("flash_map").mapped_reader(network.file)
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
    # Slicing allocates, so every view that a frame needs is made here.
    for extents in (network.windows, network.frame_rows):
        for index, (start, size) in enumerate(extents):
            extents[index] = view(start, size) if size else start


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
    try:
        functions = module("native").functions_of(bundle, manifest["native"])
    finally:
        forget("native")
    name = manifest["native"].get("sequencer", "machine_sequencer")
    network.rewind, network.advance = functions or (module(name).run,) * 2
    # Native code has already run a unit when it names it, so len() stands in as an idle kernel.
    network.kernels = (len,) * (len(manifest["kernels"]) or 1)
