"""Reads the manifest of a format 1 bundle as one of format 2. Only such a bundle imports it."""

from __future__ import annotations

from typing import Any

from . import layout

_RENAMED = {"view": "view", "_bgr": "camera_is_bgr", "_hop_rows": "hop_rows", "_regions": "regions"}


def upgrade(manifest: Any, /) -> Any:
    manifest["format"] = layout.FORMAT_VERSION
    older = manifest.pop("attributes", {})  # The first bundles of format 1 have these keys here.
    for old, new in _RENAMED.items():
        if older.get(old):
            manifest[new] = older[old]
    regions = manifest.pop("regions", None)
    manifest["outputs"] = [
        record_of(entry, regions and regions[index], index < older.get("_planar_outputs", 0))
        for index, entry in enumerate(manifest["outputs"])
    ]
    for index, entry in enumerate(manifest["hooks"]):
        if entry[0] == "hooks":
            # It names all of automatic contrast's scratch, whose last two words must last.
            _, node, offset, size = entry
            manifest["hooks"][index] = ["lasting", node, offset + size - 8, 8]
    return manifest


def record_of(entry: Any, region: Any = None, is_planar: bool = False, /) -> list[Any]:
    """An output's whole record. Format 1 ends it anywhere from the shape to the grid."""
    shape = list(entry[layout.OUTPUT_SHAPE]) or [1]
    # Unless the entry says, the classes are the last axis, or the second of 1xCx1x1.
    usual = [1, shape[1] if shape[2:] == [1, 1] else shape[-1], None]
    is_index = entry[layout.OUTPUT_TYPE] in ("int32", "int64") and max(shape) == 1
    missing = usual[len(entry) - layout.OUTPUT_CLASS_STEP :]
    return list(entry[: layout.OUTPUT_REGION]) + missing + [region, is_planar, is_index]
