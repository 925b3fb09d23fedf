"""Reads answers from a result on the host, with the very decoders that a board uses."""

from __future__ import annotations

import math
from typing import Any

import rowcast
from rowcast.answers import Found
from rowcast.classes import top_k
from rowcast.decoding import DECODERS
from rowcast.linking import describe
from rowcast.points import Marked

from ...bundle.container import BundleFile
from ...compiler.decoders import view_of
from ...errors import RowcastError
from ...ir.heads import Decoder
from ...options.decoding import Anchors, DecodingOptions, decoder_of
from .results import FoundFields, Result


class _Finished(rowcast.Network):
    """A network as it stands after a frame, wherever that frame ran."""

    def __init__(self, result: Result) -> None:
        describe(self, result.bundle.manifest)
        self._values = result.stored
        self.labels = "".join(f"{label}\n" for label in result.bundle.labels).encode()
        if view := result.view or getattr(self, "view", view_of(result.bundle.report["frames"])):
            self.view = view

    def stored(self, index: int) -> Any:
        return self._values[index]


def best_classes(
    result: Result, count: int = 5, probabilities: bool = False
) -> list[tuple[str | int, float]]:
    """The first output's best labels and their scores, best first."""
    try:
        return top_k(_Finished(result), count, probabilities=probabilities)
    except rowcast.Error as error:
        raise RowcastError(f"Cannot list the classes: {error}.") from None


def find_objects(
    result: Result,
    kind: str | None = None,
    threshold: float | None = None,
    overlap: float | None = None,
    anchors: str | Anchors | None = None,
    channels_first: bool | None = None,
    background: int | str | None = "auto",
    anchor_units: str | None = None,
    score_output: int | None = None,
) -> list[Found | Marked]:
    """Best first, in the frame's pixels. `kind` is what --decode takes.

    Whatever is not given is as the bundle has it, or else is the decoder's own default.
    `background` is the channel of a heat map that is no class. By default the model decides.
    """
    if kind is not None and kind not in DECODERS:
        raise RowcastError(f"There is no decoder {kind}. Choose from {', '.join(DECODERS)}.")
    if threshold is not None and not math.isfinite(threshold):
        raise RowcastError(f"--threshold cannot be {threshold}. Give a score, such as 0.5.")
    options = DecodingOptions(
        decode=kind, anchors=anchors, anchor_units=anchor_units, score_output=score_output
    )
    decoder = decoder_of(options, stored_decoder(result.bundle))
    if decoder is None:
        raise RowcastError("The bundle names no decoder. Say how to read its outputs: --decode.")
    # A setting that means nothing to this decoder is left out.
    settings: dict[str, object] = {"threshold": threshold}
    if decoder.name not in ("centroids", "landmarks"):
        settings["overlap"] = overlap
    if decoder.name.startswith(("centroids", "yolo")):
        settings["channels_first"] = channels_first
    settings = {name: value for name, value in settings.items() if value is not None}
    if decoder.name == "centroids":
        settings["background"] = background
    network = _Finished(result)
    network.decoder = decoder.stored()
    try:
        return list(network.objects(**settings))
    except rowcast.Error as error:
        raise RowcastError(f"Cannot decode as {decoder.name}: {error}.") from None


def stored_decoder(bundle: BundleFile) -> Decoder | None:
    stored = bundle.manifest.get("decoder")
    return Decoder(stored[0], dict(stored[1])) if stored else None


def fields_of(found: Found | Marked) -> FoundFields:
    return found._asdict() | {"points": [list(point) for point in getattr(found, "points", ())]}
