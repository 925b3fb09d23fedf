"""Options that name the decoder which a bundle is to hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rowcast.decoding import DECODERS

from ..errors import RowcastError
from ..ir.heads import Decoder
from .declaration import flag_of, option
from .numbers import parse_numbers, parse_whole

Anchors = Sequence[Sequence[tuple[float, float]]]
ANCHOR_UNITS = ("pixels", "cells")

_GRID_HEADS = ("yolov2", "yolov3", "yolov5")
_TAKEN_BY = {"anchors": _GRID_HEADS, "anchor_units": _GRID_HEADS, "score_output": ("landmarks",)}


@dataclass(frozen=True, kw_only=True)
class DecodingOptions:
    decode: str | None = option("The decoder that finds objects.", choices=tuple(DECODERS))
    anchors: str | Anchors | None = option("A YOLO head's W,H,W,H,..., with a / between outputs.")
    anchor_units: str | None = option("Default: as their sizes suggest.", choices=ANCHOR_UNITS)
    score_output: int | str | None = option("The output that scores a list of landmarks.")


def decoder_of(options: DecodingOptions, known: Decoder | None) -> Decoder | None:
    """Adds what the options say to a decoder that is known already. Another name replaces it."""
    name = options.decode or (known.name if known else None)
    for field, names in _TAKEN_BY.items():
        if getattr(options, field) is not None and name not in names:
            raise RowcastError(
                f"{flag_of(field)} needs --decode {' or '.join(names)}. Add that, or leave it out."
            )
    if name is None:
        return None
    settings = dict(known.settings) if known and known.name == name else {}
    if options.anchors is not None:
        settings |= {"anchors": _sizes(options.anchors)}
        settings.pop("anchor_units", None)
    if options.anchor_units is not None:
        settings["anchor_units"] = options.anchor_units
    if options.score_output is not None:
        settings["score_index"] = parse_whole(options.score_output, "--score-output", 0, 255)
    return Decoder(name, settings)


def _sizes(anchors: str | Anchors) -> Anchors:
    if not isinstance(anchors, str):
        return [[(float(width), float(height)) for width, height in each] for each in anchors]
    example = "10,14,23,27/81,82,135,169: widths and heights, with a / between outputs"
    outputs = [
        parse_numbers(each, "--anchors", range(2, 64, 2), example) for each in anchors.split("/")
    ]
    if min(map(min, outputs)) <= 0:
        raise RowcastError(f"--anchors must all be above zero. Write them like {example}.")
    return [list(zip(sizes[::2], sizes[1::2], strict=True)) for sizes in outputs]
