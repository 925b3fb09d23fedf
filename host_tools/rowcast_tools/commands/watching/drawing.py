"""Turns a shot into what the page shows: the marked frame, the model's input and the answers."""

from __future__ import annotations

import io
import math
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal, TypedDict

from PIL import Image

from rowcast.answers import Found
from rowcast.points import Marked

from ...compiler.decoders import view_of
from ...errors import RowcastError
from ...pictures.files import Picture, encode_frame
from ..preview import frame_picture
from ..running.decoding import best_classes, find_objects
from ..running.intake import Intake
from ..running.picturing import marked
from ..running.results import Result, result_of
from .feeds import Shot

_LISTED = 5  # as many answers as the page has room for
_NO_DECODER = "The output is a map or a table. To see objects, compile the bundle with --decode."


class Answer(TypedDict):
    label: str
    score: float  # as the board's program gets it
    share: float  # how much of its bar is filled, from 0 to 1


class Drawing(TypedDict):
    frame: str  # a data URL, as `seen` is
    seen: str | None
    seen_size: str
    kind: Literal["classes", "objects"] | None
    answers: list[Answer]
    found: int  # how many objects there are, listed or not
    remark: str


def scene_in(shot: Shot, order: str) -> Picture:
    """The whole frame, with its bytes taken to be in that order."""
    capture, size = shot.capture, (shot.camera.width, shot.camera.height)
    intake = Intake(shot.bundle.report) if shot.bundle else None
    if intake and not intake.camera:
        return next(intake.pictures_seen([capture.frame]))
    if not capture.camera.is_jpeg:
        camera = replace(capture.camera, format=order)
        picture = frame_picture(capture.frame, camera, shot.colours)
        return picture.resize(size, Image.Resampling.BICUBIC)
    try:
        with Image.open(io.BytesIO(jpeg_in(shot)), formats=["JPEG"]) as opened:
            if opened.size == size:
                return opened.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise RowcastError("The camera sent a damaged JPEG. Check its wiring.") from None
    raise RowcastError(
        f"The camera sent a JPEG of {opened.width}x{opened.height}. Give --camera that size."
    )


def jpeg_in(shot: Shot) -> bytes:
    """A camera's FIFO may hold a few bytes before the picture."""
    return shot.capture.frame[max(0, shot.capture.frame.find(b"\xff\xd8")) :]


def _data_url(picture: Picture, kind: str) -> str:
    data = io.BytesIO()
    picture.save(data, kind, quality=90, subsampling=0, compress_level=1)
    return f"data:image/{kind};base64,{b64encode(data.getvalue()).decode()}"


class Artist:
    """It draws shots in turn, since automatic contrast depends on the frame before."""

    def __init__(self, threshold: float | None) -> None:
        self._threshold = threshold
        self._pictures: Iterator[Picture] | None = None
        self._pictures_are_of: object = None

    def draw(self, shot: Shot, order: str) -> Drawing:
        scene, bundle, capture = scene_in(shot, order), shot.bundle, shot.capture
        drawing = Drawing(
            frame="", seen=None, seen_size="", kind=None, answers=[], found=0, remark=""
        )
        objects: list[Found | Marked] = []
        if bundle and capture.outputs:
            seen = self._seen(shot)
            drawing["seen"] = _data_url(seen, "png")
            drawing["seen_size"] = f"{seen.width}x{seen.height}"
            result = result_of(bundle, capture.outputs, capture.view)
            shape = bundle.report["outputs"][0]["shape"]
            if "decoder" in bundle.report:
                objects = find_objects(result, threshold=self._threshold)
                drawing["kind"], drawing["found"] = "objects", len(objects)
                drawing["answers"] = [
                    _answer(each.label, each.score, each.score) for each in objects[:_LISTED]
                ]
            elif math.prod(shape) == max(shape, default=1):
                drawing["kind"], drawing["answers"] = "classes", _classes(result)
            else:
                drawing["remark"] = _NO_DECODER
        has_region = bundle and bundle.report["frames"]["camera"]
        region = capture.view or (
            view_of(bundle.report["frames"]) if bundle and has_region else None
        )
        drawing["frame"] = _data_url(marked(scene, objects, region), "jpeg")
        return drawing

    def _seen(self, shot: Shot) -> Picture:
        assert shot.bundle
        intake, capture = Intake(shot.bundle.report), shot.capture
        self._frame = capture.frame
        if intake.camera and capture.step > 1:
            # The model had every pixel, and this is as near as those that were sent can come.
            scene = scene_in(shot, intake.camera.format)
            self._frame = encode_frame(scene, intake.camera, intake.options)
        subject = shot.bundle.report["frames"], capture.view
        pictures, self._pictures = self._pictures, None  # An error would end it for good.
        if not pictures or subject != self._pictures_are_of:
            pictures = intake.pictures_seen(iter(lambda: self._frame, None), capture.view)
        seen = next(pictures)
        self._pictures, self._pictures_are_of = pictures, subject
        return seen


def _answer(label: object, score: float, share: float) -> Answer:
    name = label if isinstance(label, str) else f"class {label}"
    return {"label": name, "score": float(score), "share": min(1.0, max(0.0, float(share)))}


def _classes(result: Result) -> list[Answer]:
    best = shares = best_classes(result, _LISTED)
    with suppress(RowcastError):
        shares = best_classes(result, _LISTED, probabilities=True)
    return [_answer(*each, share) for each, (_, share) in zip(best, shares, strict=True)]
