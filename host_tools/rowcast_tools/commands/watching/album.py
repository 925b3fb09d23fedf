"""The folder that photos are saved to, which has a subfolder for each class."""

from __future__ import annotations

import time
import unicodedata
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from pathvalidate import is_valid_filename

from ...errors import RowcastError
from ...pictures.files import PICTURE_SUFFIXES
from ...pictures.inputs import files_in
from ..training.photos import burst_name, is_class

MOST_CLASSES, LONGEST_NAME = 200, 60
_BURST_SECONDS = 1.0  # A save that is asked for this soon after the last is of the same burst.
_LONGEST_BURST = 4.0  # in seconds. A class that is all one burst would get no score.
_NAME_RULE = (
    f"A class's name becomes a folder's, on any system. Give 1 to {LONGEST_NAME} characters, with "
    'no dot at either end, and none of / \\ : * ? " < > |. Windows also reserves names such as CON.'
)


class _Saved(NamedTuple):
    label: str
    path: Path
    checksum: int
    burst: datetime
    began: float  # when the burst's first photo was asked for
    at: float


def _key(name: str) -> str:
    """Some filesystems ignore case, and some respell accents."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


class Album:
    """No folder is made until a photo goes in it, and no file is ever written over."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if folder.exists() and not folder.is_dir():
            raise RowcastError(f"{folder} is not a folder. Give --photos a folder to save to.")
        self.counts: dict[str, int] = {}  # in the order of the page's keys
        self._saved: list[_Saved] = []
        self._made: set[Path] = set()
        self.recount()

    @property
    def latest(self) -> Path | None:
        """The photo that `take_back` would remove."""
        return self._saved[-1].path if self._saved else None

    def recount(self) -> None:
        """The user may have changed the folder by other means."""
        self.counts = dict.fromkeys(self.counts, 0)
        with suppress(OSError):
            for path in sorted(self.folder.iterdir()):
                if is_class(path.name) and path.is_dir():
                    self.counts[path.name] = 0
                    with suppress(RowcastError):
                        self.counts[path.name] = len(files_in(path, PICTURE_SUFFIXES))

    def add_class(self, typed: str) -> str:
        """Returns its name, which is that of any class that differs only in case."""
        self.recount()
        return self._class_named(typed)

    def _class_named(self, typed: str) -> str:
        if typed in self.counts:
            return typed
        name = unicodedata.normalize("NFC", typed.strip())
        for known in self.counts:
            if _key(known) == _key(name):
                return known
        is_text = all(unicodedata.category(each) not in ("Cc", "Cs", "Zl", "Zp") for each in name)
        is_usable = is_text and is_class(name) and len(name) <= LONGEST_NAME
        if not (is_usable and is_valid_filename(name, platform="universal")):
            raise RowcastError(_NAME_RULE)
        if len(self.counts) >= MOST_CLASSES:
            raise RowcastError(f"There are {MOST_CLASSES} classes already. Use another folder.")
        self.counts[name] = 0
        return name

    def save(self, typed: str, data: bytes, suffix: str, asked: float) -> Path:
        """`asked` is when the user asked for it, by `time.monotonic`."""
        label = self._class_named(typed)
        folder, last = self.folder / label, self._saved[-1] if self._saved else None
        burst, began = datetime.now(), asked
        follows = last and last.label == label and asked - last.at < _BURST_SECONDS
        if last and follows and asked - last.began < _LONGEST_BURST:
            burst, began = last.burst, last.began
        try:
            if folder.resolve() != self.folder.resolve() / label:
                raise RowcastError(
                    f"{folder} is a link, and photos are saved only inside {self.folder}. "
                    "Use another class."
                )
            self._made |= {each for each in (self.folder, folder) if not each.exists()}
            folder.mkdir(parents=True, exist_ok=True)
            paths = (folder / f"{burst_name(burst, number)}{suffix}" for number in count(1))
            path = next(path for path in paths if _create(path, data))
        except OSError as error:
            raise RowcastError(
                f"Cannot save to {folder}: {error.strerror}. Give --photos a writable folder."
            ) from None
        self._saved.append(_Saved(label, path, crc32(data), burst, began, time.monotonic()))
        self.counts[label] += 1
        return path

    def take_back(self) -> Path:
        """Removes the latest photo that was saved through this album, unless it has changed."""
        if not self._saved:
            raise RowcastError("There is no photo to take back.")
        saved = self._saved.pop()
        try:
            if crc32(saved.path.read_bytes()) != saved.checksum:
                raise RowcastError(f"{saved.path} has been edited since, so it stays.")
            saved.path.unlink()
        except OSError as error:
            raise RowcastError(f"Cannot remove {saved.path}: {error.strerror}.") from None
        for folder in (saved.path.parent, self.folder):
            if folder in self._made:
                with suppress(OSError):  # It holds other files.
                    folder.rmdir()
        self.recount()
        return saved.path


def _create(path: Path, data: bytes) -> bool:
    """Returns False if the name is taken, be it by a link."""
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(data)
    except OSError:
        path.unlink()  # Half a photo would stop `train`.
        raise
    return True
