"""Finds a decoder by its name, and gives it the settings that the bundle holds."""

from __future__ import annotations

from typing import Any

from .network import Error, imported

# Each one's module and function, and then the other modules that it needs.
_YOLO = ("detections", "boxes", "suppression")
DECODERS = {
    "centroids": ("heat_maps", "centroids"),
    "yolov2": _YOLO,
    "yolov3": _YOLO,
    "yolov5": _YOLO,
    "yolov8": _YOLO,
    "ssd": ("ssd", "boxes", "suppression"),
    "blazeface": ("blazeface", "faces", "suppression", "points"),
    "landmarks": ("landmarks", "landmarks", "points"),
}


def objects(net: Any, settings: Any, /) -> Any:
    """`settings` overrule those in the bundle."""
    if not hasattr(net, "decoder"):
        raise Error("this bundle names no decoder: compile it with --decode")
    name, stored = net.decoder
    stored = dict(stored)
    stored.update(settings)
    entry = DECODERS[name]
    if entry is _YOLO:
        stored["head"] = name
    return getattr(imported(entry[0]), entry[1])(net, **stored)
