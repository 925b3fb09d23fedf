"""Writes pictures of a run: what the model saw, and what it found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import ImageDraw

from rowcast.answers import Found
from rowcast.points import Marked

from ...bundle.container import inspect_bundle
from ...errors import RowcastError
from ...files import PICTURE, guard
from ...pictures.files import Picture, enlarged, save_picture
from ..preview import frame_picture
from .aiming import Aim, View, aimed_view, corners_of
from .intake import Input, Intake, expand_inputs

_MARK = "#ff2d55"
_POINT = "#30e070"
_REGION = "#ffd60a"


def save_inputs(
    bundle: str | Path, inputs: Iterable[Input], folder: str | Path, aim: Aim | None = None
) -> list[Path]:
    """Writes the pixels that the model gets from each input, as NAME.input.png."""
    report = inspect_bundle(bundle)
    intake, sources = Intake(report), expand_inputs(inputs, report)
    frames = map(intake.frame_of, sources)
    paths = picture_paths(bundle, sources, folder, "input")
    return _save_all(intake.pictures_seen(frames, aimed_view(report, aim)), paths)


def draw_objects(
    bundle: str | Path,
    inputs: Iterable[Input],
    found: Sequence[Sequence[Found | Marked]],
    folder: str | Path,
    aim: Aim | None = None,
) -> list[Path]:
    """Writes each input's frame with its objects and the region of `aim`, as NAME.found.png."""
    report = inspect_bundle(bundle)
    intake, sources, view = Intake(report), expand_inputs(inputs, report), aimed_view(report, aim)
    if len(found) != len(sources):
        raise RowcastError(f"There are {len(sources)} inputs. Give a list of objects for each.")
    frames = map(intake.frame_of, sources)
    if camera := intake.camera:
        scenes = (frame_picture(frame, camera, intake.options) for frame in frames)
    else:
        scenes = (picture for picture in intake.pictures_seen(frames))
    drawn = (marked(scene, objects, view) for scene, objects in zip(scenes, found, strict=True))
    return _save_all(drawn, picture_paths(bundle, sources, folder, "found"))


def marked(scene: Picture, objects: Sequence[Found | Marked], view: View | None) -> Picture:
    """An enlarged copy, with the objects and the outline of the view drawn on it."""
    picture = enlarged(scene).convert("RGB")
    zoom, draw = picture.width / scene.width, ImageDraw.Draw(picture)
    if view:
        draw.polygon([(zoom * x, zoom * y) for x, y in corners_of(view)], outline=_REGION, width=2)
    for each in reversed(objects):
        x, y, left, top, right, bottom = (zoom * value for value in each[2:8])
        draw.rectangle((left, top, right, bottom), outline=_MARK, width=2)
        points = getattr(each, "points", ())
        for point in points:
            draw.circle([zoom * value for value in point], 3 if len(points) < 30 else 1, _POINT)
        if not points:
            draw.circle((x, y), 3, _MARK)
        text, place = f"{each.label} {each.score:.2f}", (max(0, left), max(0, top - 13))
        draw.text(place, text, "white", stroke_width=2, stroke_fill="black")
    return picture


def picture_paths(
    bundle: str | Path, inputs: Sequence[Input], folder: str | Path, ending: str
) -> list[Path]:
    """Makes the folder, and returns a path for each input's picture that is safe to write."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RowcastError(
            f"Cannot make {folder}: {error.strerror}. Name another folder."
        ) from None
    paths, seen = [], Counter[str]()
    for source in inputs:
        stem = Path(source).stem if isinstance(source, (str, Path)) else "frame"
        seen[stem.casefold()] += 1
        copy = seen[stem.casefold()]
        paths.append(Path(folder, f"{stem}.{ending}{copy if copy > 1 else ''}.png"))
    # A picture that Pillow opened remembers its file.
    files = [getattr(source, "filename", source) for source in inputs]
    guard(PICTURE, *paths, inputs=[bundle, *files])
    return paths


def _save_all(pictures: Iterable[Picture], paths: list[Path]) -> list[Path]:
    for path, picture in zip(paths, pictures, strict=True):
        save_picture(path, picture)
    return paths
