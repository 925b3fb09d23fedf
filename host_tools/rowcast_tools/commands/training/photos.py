"""The photos to learn from: their classes, which are held out, and varied views of the others."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from ...errors import RowcastError
from ...pictures.files import PICTURE_SUFFIXES, Picture, open_picture
from ...pictures.inputs import files_in

FEWEST_PER_CLASS = 5
MOST_PHOTOS = 10_000
# A Mac adds the first to a zip file, and the others come with a disk or a file server.
_SYSTEMS_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "@eaDir")
_SPLIT = re.compile(r"(?i)(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)([ _-]?(set|data))?")
_UNREADABLE_SHOWN = 10
_BURST = re.compile(r"burst-[\d-]+(?=_\d+)")
_HELD_OUT_SHARE = 1 / 5
_THUMBNAIL = 8
# Two thumbnails are alike if they differ by this share of their contrast, or by mere noise.
_ALIKE_SHARE, _NOISE, _ALIKE_COLOUR = 0.15, 3, 32
_ADVICE = "Give a folder that has a subfolder of photos for each class."


class Photo(NamedTuple):
    path: Path
    truth: int

    def open(self, enough: int) -> Picture:
        """A large photo is made smaller, but keeps at least `enough` pixels a side."""
        try:
            picture = open_picture(self.path, enough)
            return picture.reduce(max(1, min(picture.size) // (2 * enough)))
        except RowcastError as error:
            raise RowcastError(f"{self.path}: {error}") from None
        except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
            raise RowcastError(
                f"Cannot read the photo {self.path}: {error}. Remove it, or save it as a JPEG."
            ) from None


def burst_name(start: datetime, number: int) -> str:
    """Names a photo of a burst, so that `split` keeps the burst together."""
    return f"burst-{start:%Y%m%d-%H%M%S}_{number:03}"


def is_class(name: str) -> bool:
    """Whether a subfolder of that name is the user's own."""
    return not name.startswith(".") and name not in _SYSTEMS_FOLDERS


def _label_of(subfolder: Path) -> str:
    if any(unicodedata.category(each) in ("Cc", "Cs") for each in subfolder.name):
        raise RowcastError(f"The name of {str(subfolder)!a} is not plain text. Rename the folder.")
    return unicodedata.normalize("NFC", subfolder.name)


def _refuse_a_split_set(folder: Path, classes: Mapping[str, Sequence[Path]]) -> None:
    """Its subfolders, such as train and test, would be learned as if they were classes."""
    if classes and all(
        _SPLIT.fullmatch(name) and len(path.relative_to(folder).parts) > 2
        for name, paths in classes.items()
        for path in paths
    ):
        name = max(classes, key=lambda name: len(classes[name]))
        raise RowcastError(
            f"{folder} is split into {', '.join(classes)}, which are not classes. "
            f"Give {folder / name}, and keep any other part for `rowcast eval`."
        )


def find_photos(folder: Path) -> tuple[list[str], list[Photo]]:
    """The labels, which are the subfolders' names, and every photo."""
    if not folder.is_dir():
        raise RowcastError(f"{folder} is not a folder. {_ADVICE}")
    classes: dict[str, list[Path]] = {}
    for path in files_in(folder, PICTURE_SUFFIXES):
        name, *rest = path.relative_to(folder).parts
        if not rest:
            raise RowcastError(f"{path} is not in a class's folder. {_ADVICE}")
        if is_class(name):
            classes.setdefault(_label_of(folder / name), []).append(path)
    _refuse_a_split_set(folder, classes)
    if len(classes) < 2:
        found = f"photos of one class only, {next(iter(classes))}" if classes else "no photos"
        raise RowcastError(
            f"{folder} has {found}. A classifier needs a subfolder of photos for each of two "
            "classes or more. To spot one thing, add a class of photos without it."
        )
    # A folder of videos, say, must not drop out of the model unnoticed.
    for path in sorted(folder.iterdir()):
        if is_class(path.name) and path.is_dir():
            classes.setdefault(_label_of(path), [])
    if few := [f"{n} has {len(own)}" for n, own in classes.items() if len(own) < FEWEST_PER_CLASS]:
        raise RowcastError(
            f"There are too few photos: {', '.join(few)}. "
            f"Each class needs at least {FEWEST_PER_CLASS}, and 30 are better. "
            "Move out any folder that is not a class."
        )
    labels = sorted(classes)
    photos = [Photo(path, truth) for truth, name in enumerate(labels) for path in classes[name]]
    if len(photos) > MOST_PHOTOS:
        raise RowcastError(
            f"{folder} has over {MOST_PHOTOS:,} photos. A few hundred for each class are enough."
        )
    return labels, photos


def split(photos: Sequence[Photo], step: Callable[[], None]) -> tuple[list[Photo], list[Photo]]:
    """The photos to learn from, and those held out. A burst stays together."""
    random, held = np.random.default_rng(0), set[Photo]()
    small = _thumbnails(photos, step)
    for truth in sorted({photo.truth for photo in photos}):
        own = [photo for photo in photos if photo.truth == truth]
        thumbnails = [small[photo] for photo in own]
        named = [_BURST.match(photo.path.name) for photo in own]
        names = np.array([each[0] if each else str(at) for at, each in enumerate(named)])
        bursts = _bursts(np.array(thumbnails, np.float32).reshape(len(own), -1, 3), names)
        chosen: list[int] = []
        for burst in random.permutation(np.unique(bursts)):
            members = np.flatnonzero(bursts == burst).tolist()
            if len(chosen) < _HELD_OUT_SHARE * len(own) and 2 * len(chosen + members) <= len(own):
                chosen += members
        held.update(own[place] for place in chosen)
    return [each for each in photos if each not in held], [each for each in photos if each in held]


def _thumbnails(photos: Sequence[Photo], step: Callable[[], None]) -> dict[Photo, Picture]:
    """It names the unreadable photos together, so that one round of mending is enough."""
    thumbnails, problems = {}, []
    for photo in photos:
        try:
            picture = photo.open(8 * _THUMBNAIL).convert("RGB")
            thumbnails[photo] = picture.resize((_THUMBNAIL,) * 2, Image.Resampling.BOX)
        except RowcastError as error:
            problems.append(str(error))
        step()
    if len(problems) > _UNREADABLE_SHOWN:
        problems[_UNREADABLE_SHOWN:] = [f"In all, {len(problems):,} photos cannot be read."]
    if problems:
        raise RowcastError("\n".join(problems))
    return thumbnails


def _bursts(thumbnails: NDArray[np.float32], names: NDArray[np.str_]) -> NDArray[np.intp]:
    """A number for each photo, shared by those that a chain of like looks or names joins."""
    colours = thumbnails.mean(axis=1)
    patterns = (thumbnails - colours[:, None]).reshape(len(thumbnails), -1)
    contrasts, bursts = np.square(patterns).mean(axis=1), np.arange(len(patterns))
    for place, pattern in enumerate(patterns):
        both = contrasts + contrasts[place]
        distances = both - 2 * (patterns @ pattern) / len(pattern)
        alike = distances <= _ALIKE_SHARE * both + _NOISE**2
        alike &= np.abs(colours - colours[place]).max(axis=1) <= _ALIKE_COLOUR
        alike |= names == names[place]
        bursts[np.isin(bursts, bursts[alike])] = bursts[place]
    return bursts


def varied(picture: Picture, random: np.random.Generator) -> Picture:
    """Zoomed, moved and lit differently. It is never mirrored, as left and right may be classes."""
    size = np.array(picture.size)
    kept = np.ceil(size * random.uniform(0.7, 1)).astype(int)
    corner = random.integers(size - kept + 1)
    picture = picture.crop((*corner, *(corner + kept)))
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        picture = enhancer(picture).enhance(random.uniform(0.8, 1.2))
    return picture
