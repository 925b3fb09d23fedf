"""Fills in a Network. A board forgets this module, and those it imports, after each load."""

from __future__ import annotations

import struct
import sys
from array import array
from typing import Any

from . import layout
from .bundle import Bundle
from .network import Error, Network, forget, module

if sys.implementation.name == "micropython":
    from .engine import Engine

    def _address(buffer: Any) -> Any:
        try:
            return __import__("uctypes").addressof(buffer)
        except ImportError:
            return id(buffer)
else:
    from .desktop import address as _address
    from .desktop import engine_for as Engine  # type: ignore[assignment]


def load(source: Any, arena: Any, engine: Any, free: int, /) -> Network:
    """`free` is the heap that was free beforehand, for the message if that is too little."""
    bundle = Bundle(source)
    network: Any = Network()
    network.file = bundle.file
    network.driver = manifest = None
    try:
        forget()  # Collect before each step, since what is kept among garbage would split the heap.
        manifest = bundle.manifest()
        _fill(network, bundle, manifest, source, arena, engine)
        return network  # type: ignore[no-any-return]
    except BaseException as error:
        network.close()
        if not manifest or not isinstance(error, MemoryError):
            raise
    needs = manifest["ram"], manifest["arena"]
    network = manifest = None
    forget()
    raise Error(
        "out of memory: it needs %d bytes (%d in one piece), %d more while it loads, and %d were "
        "free: load it earlier, or compile with a lower --ram or with --pieces"
        % (needs + (layout.LOADING_BYTES, free))
    )


def _fill(
    network: Network, bundle: Bundle, manifest: Any, source: Any, arena: Any, engine: Any
) -> None:
    if manifest["windows"] and not bundle.file:
        raise Error("this bundle reads its weights from a file: load it by its path")
    if arena is not None:
        manifest["buffers"] = pieces = arena if isinstance(arena, (list, tuple)) else [arena]
        if len(pieces) < len(manifest["pieces"]):
            raise Error("the arena must be a list of bytearrays of %s bytes" % manifest["pieces"])
        for piece, size in zip(pieces, manifest["pieces"]):
            _check_arena(piece, size)
        arena = pieces[0]
    network.guard = _guard_of(arena)
    lent = [source] * manifest["mapped"] + list(manifest.get("buffers", ()))
    network.lent = ()
    for buffer in lent:
        if isinstance(buffer, (bytearray, array)):
            network.lent += ((buffer, len(buffer)),)
    forget()
    arena = bytearray(manifest["arena"]) if arena is None else arena
    linked = (engine or Engine)(bundle, manifest)
    network.rewind, network.advance = linked.start, linked.advance
    network.kernels = linked.kernels
    network.bind = getattr(linked, "bind", None)  # only CPython's engines have one
    network.tables = bytes(bundle.section(layout.SECTION_TABLES))
    network.labels = bytes(bundle.section(layout.SECTION_LABELS))
    network.weights = bundle.section(layout.SECTION_WEIGHTS) if manifest["mapped"] else 0
    describe(network, manifest)
    network.taps = manifest["taps"]
    network.frame_bytes = manifest["frame_bytes"]
    network.serial = Network.serial = Network.serial + 2 & 0xFFFF
    network.hooks = ()
    network.frame_hook = None
    network.abort()
    network.spare = (bytearray(32), bytearray(1))
    network.arena = memoryview(arena)[: manifest["arena"]]
    # Loading takes the arena over from a frame that is paused, though not from one at work.
    guard = network.guard
    release = guard[guard[layout.GUARD_ACQUIRE](0)]
    try:
        if release is guard[layout.GUARD_IDLE]:
            raise Error("the arena is in use: load once that frame has finished")
        guard[layout.GUARD_CLAIM] = 0
        _move_in(network, bundle, manifest)
    finally:
        release()


def describe(network: Any, manifest: Any, /) -> None:
    """Gives a network what the manifest says of its input and outputs."""
    older = manifest.get("attributes", {})  # The first bundles of format 1 have them here.
    if view := manifest.get("view") or older.get("view"):
        network.view = view
    if manifest.get("camera_is_bgr") or older.get("_bgr"):
        network.camera_is_bgr = True
    if hop_rows := manifest.get("hop_rows") or older.get("_hop_rows"):
        network.hop_rows = hop_rows
    if outputs := manifest.get("no_background"):
        network.no_background = outputs
    regions = manifest.get("regions") or older.get("_regions")
    network.outputs = [
        record_of(entry, regions and regions[index], index < older.get("_planar_outputs", 0))
        for index, entry in enumerate(manifest["outputs"])
    ]


def record_of(entry: Any, region: Any = None, is_planar: bool = False, /) -> list[Any]:
    """An output's whole record, from its entry in the manifest."""
    shape = list(entry[layout.OUTPUT_SHAPE]) or [1]
    # Unless the entry says, the classes are the last axis, or the second of 1xCx1x1.
    usual = [1, shape[1] if shape[2:] == [1, 1] else shape[-1], None]
    is_index = entry[layout.OUTPUT_TYPE] in ("int32", "int64") and max(shape) == 1
    missing = usual[len(entry) - layout.OUTPUT_CLASS_STEP :]
    return list(entry[: layout.OUTPUT_REGION]) + missing + [region, is_planar, is_index]


def _move_in(network: Network, bundle: Bundle, manifest: Any) -> None:
    if network.rewind(network.arena, network.tables, network.weights, 0):
        raise Error("align the arena and a mapped bundle to 4 bytes")

    def view(start: int, size: int, /) -> Any:
        return network.arena[start : start + size]

    for entry in manifest["hooks"]:
        if entry[0] == "hooks":
            # Older bundles name all of automatic contrast's scratch. Its last two words must last.
            _, node, offset, size = entry
            entry = ("lasting", node, offset + size - 8, 8)
        forget()
        hook = _module(entry[0]).Hook(network, manifest, view, *entry[1:])
        network.hooks += (hook,)
        view = hook.view or view
        if hook.accept:
            network.frame_hook = hook
    for hook in network.hooks:
        for index in hook.outputs:
            network.outputs[index][layout.OUTPUT_PLACE] = hook
    # Slicing allocates, so every view that a frame needs is made here.
    weights_at = bundle.locate(layout.SECTION_WEIGHTS)[0]
    for extents in (manifest["windows"], manifest["frame_rows"]):
        for index, (start, size) in enumerate(extents):
            extents[index] = view(start, size) if size else weights_at + start
    # Unlike a list, a tuple keeps no room to grow.
    network.windows = tuple(manifest["windows"])
    network.frame_rows = tuple(manifest["frame_rows"])
    network.checks = [0]
    if network.windows:
        forget()
        _take_digests(network)


def _guard_of(arena: Any) -> Any:
    """A caller's arena is known by its address, since each network may get its own view of it."""
    try:
        lock = __import__("_thread").allocate_lock()
    except ImportError:
        lock = _module("unthreaded").allocate_lock()
    guard = [int, lock.release, lock.acquire, 0]
    return guard if arena is None else Network.guards.setdefault(_address(arena), guard)


def _take_digests(network: Network) -> None:
    """Makes a frame's reads while the file is known to be whole, for run() to compare with."""
    network.check_read = check = _module("weight_checks").check
    file = network.file
    last = layout.CHECKS_DIGESTS
    for window in reads(network.tables, network.windows):
        last += not isinstance(window, int)
    network.checks = checks = array("i", range(last + 1))
    checks[layout.CHECKS_NEXT] = layout.CHECKS_DIGESTS
    checks[layout.CHECKS_HEADER] = last
    header = (layout.HEADER_CHECKSUM, network.spare[0])
    for windows in (reads(network.tables, network.windows), header):
        for window in windows:
            if isinstance(window, int):
                file.seek(window)
            else:
                check(window, file.readinto(window), checks)
                checks[checks[layout.CHECKS_NEXT] - 1] = checks[layout.CHECKS_FOUND]


def reads(tables: bytes, windows: Any, /) -> Any:
    """Yields the entry of `windows` for each read and seek in a frame, in order."""
    at = struct.unpack_from("<I", tables, 4 * layout.TABLES_SEQUENCE)[0]
    latest = -1  # where the latest read is, so that a loop without one can be passed over
    rounds = [0] * layout.MAX_NESTING
    while True:
        kind = tables[at + 1] >> layout.STEP_SHIFT - 8
        operand = (tables[at + 1] << 8 | tables[at]) - (kind << layout.STEP_SHIFT)
        fields = layout.LONG_FIELDS if kind == layout.STEP_LONG else 1
        if kind == layout.STEP_REPEAT:
            depth = tables[at + 4]
            rounds[depth] += 1
            fields = -operand
            if latest < at - 2 * operand or rounds[depth] == tables[at + 3] << 8 | tables[at + 2]:
                rounds[depth] = 0
                fields = 3
        elif kind == layout.STEP_ACT:
            if operand == layout.ACTION_END:
                return
            if operand & (1 << layout.ACTION_SHIFT) - 1 == layout.ACTION_READ:
                latest = at
                yield windows[operand >> layout.ACTION_SHIFT]
        at += 2 * fields


def _module(name: str) -> Any:
    try:
        return module(name)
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
