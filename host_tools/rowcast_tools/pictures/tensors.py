"""Makes frames of named tensors, as .npz files hold them, and of a spreadsheet's rows."""

from __future__ import annotations

import math
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import RowcastError
from ..ir.inputs import InputPlace
from .inputs import files_in
from .spreadsheets import SPREADSHEET_SUFFIXES, read_spreadsheet

MAX_ARRAYS_BYTES = 1 << 30
_MOST_CLIPPED = 0.05  # of a sheet's values, by over half the input's range
Frames = NDArray[np.uint8]  # a row of bytes for each
Tensors = Mapping[str, Any] | tuple[Any, ...]


class Sample(NamedTuple):
    """One of the samples in a file that may hold several."""

    path: Path
    number: int  # its line in a spreadsheet, or its place in a stack
    frame: NDArray[np.uint8]
    label: str | None = None
    follows: bool = False  # it is a later step of the sequence that the sample before it is in

    def __str__(self) -> str:
        return f"{self.path}:{self.number}"

    def class_name(self, given: Path) -> str:
        """Its label, or else its subfolder of what the user gave, or else its file's name."""
        parts = self.path.relative_to(given).parts or (self.path.name,)
        if self.label is not None:
            return self.label
        return parts[0] if len(parts) > 1 else parts[0].partition(".")[0]


class Inputs(NamedTuple):
    """The inputs of a model, which may be only one."""

    places: Sequence[InputPlace]
    frame_bytes: int

    def files_of_samples(self, given: Path) -> list[Path]:
        """The spreadsheets and .npz files that the path stands for, if it stands for those.

        A spreadsheet among pictures or .npy tensors is about them, and is passed over.
        """
        several = len(self.places) > 1
        suffixes = (*SPREADSHEET_SUFFIXES, *[".npz"] * several)
        if not given.is_dir():
            return [given] if given.suffix.lower() in suffixes else []
        return files_in(given, suffixes) if several or not files_in(given) else []

    def samples_in(self, path: Path) -> list[Sample]:
        """Reads a spreadsheet or an .npz file."""
        if path.suffix.lower() == ".npz":
            return [Sample(path, *each) for each in enumerate(self._read_arrays(path), 1)]
        sizes = [math.prod(each.shape) for each in self.places]
        sheet = read_spreadsheet(path, self.places[0].shape if len(sizes) == 1 else [sum(sizes)])
        split = np.split(sheet.samples.reshape(-1, sum(sizes)), np.cumsum(sizes)[:-1], axis=1)
        stacks = [_tensors(path, *each) for each in zip(self.places, split, strict=True)]
        labels: Sequence[str | None] = sheet.labels or [None] * len(sheet.lines)
        rows = zip(sheet.lines, self._joined(stacks), labels, strict=True)
        return [Sample(path, *each) for each in rows]

    def steps_of(self, sequence: Path | NDArray[Any]) -> list[Sample]:
        """The steps in a stack of input tensors, or in its .npy file. None, if it is no stack."""
        path = sequence if isinstance(sequence, Path) else Path()
        try:
            stack = np.load(path, allow_pickle=False) if sequence is path else sequence
            frames = self.frames_of((stack,))
        except (RowcastError, OSError, ValueError, EOFError):
            return []  # Reading it as one input will say what is wrong.
        return [Sample(path, at + 1, frame, follows=at > 0) for at, frame in enumerate(frames)]

    def frames_of(self, tensors: Tensors) -> Frames:
        """Each input is one tensor or a stack of them. They go by name, or else in order."""
        arrays = zip(self.places, self._in_order(tensors), strict=True)
        stacks = [_stack(place, np.asarray(array)) for place, array in arrays]
        if len(counts := {len(each) for each in stacks}) > 1:
            raise RowcastError(
                f"the inputs have {' and '.join(map(str, sorted(counts)))} samples. "
                "Give as many of each."
            )
        return self._joined(stacks)

    def describe(self) -> str:
        return ", ".join(f"{each.name} ({each.dtype} {each.shape})" for each in self.places)

    def _read_arrays(self, path: Path) -> Frames:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > MAX_ARRAYS_BYTES:
                    raise RowcastError("it unpacks to over 1 GB. Split it into several files.")
            with np.load(path, allow_pickle=False) as arrays:
                return self.frames_of(arrays)
        except RowcastError as error:
            raise RowcastError(f"{path}: {error}") from None
        except (
            *(OSError, ValueError, EOFError, RuntimeError, MemoryError, TypeError),
            *(zipfile.BadZipFile, zlib.error),
        ) as error:
            raise RowcastError(f"Cannot read {path}: {error}. Save it with numpy.savez.") from None

    def _in_order(self, tensors: Tensors) -> Sequence[Any]:
        if not isinstance(tensors, Mapping):
            tensors = {f"arr_{at}": each for at, each in enumerate(tensors)}
        names = [each.name for each in self.places]
        # Keras's input `x` is `serving_default_x:0` in a TFLite file.
        short = [re.sub(r"^serving_default_|:\d+$", "", name) for name in names]
        numbered = [f"arr_{at}" for at in range(len(names))] * (len(tensors) == len(names))
        for keys in (names, short, numbered):
            if len(set(keys)) == len(names) and all(key in tensors for key in keys):
                return [tensors[key] for key in keys]
        raise RowcastError(
            f"the tensors are {', '.join(map(ascii, list(tensors)[:12]))}, but the model takes "
            f"{self.describe()}. Give one for each, by its name or in that order."
        )

    def _joined(self, stacks: Sequence[NDArray[Any]]) -> Frames:
        frames = np.zeros((len(stacks[0]), self.frame_bytes), np.uint8)
        for place, stack in zip(self.places, stacks, strict=True):
            held = np.ascontiguousarray(stack, np.dtype(place.dtype).newbyteorder("<"))
            frames[:, place.start : place.start + place.size] = held.view(np.uint8)
        return frames


def _stack(place: InputPlace, array: NDArray[Any]) -> NDArray[Any]:
    """A row of values for each sample. The batch axis may be left out."""
    one = place.shape[1:] if place.shape[:1] == (1,) else place.shape
    is_float = array.dtype.kind == "f" and place.dtype == "float32"
    if array.shape[max(0, array.ndim - len(one)) :] != one or not (
        array.size and (is_float or array.dtype.name == place.dtype)
    ):
        raise RowcastError(
            f"the tensor for {place.name} is {array.dtype.name} of shape {array.shape}, but the "
            f"model takes {place.dtype} of shape {place.shape}. Save it that way."
        )
    return array.reshape(-1, math.prod(one))


def _tensors(path: Path, place: InputPlace, reals: NDArray[np.float64]) -> NDArray[Any]:
    levels = place.levels_of(reals)
    if place.dtype == "float32":
        return levels
    limits = np.iinfo(place.dtype)
    if ((levels < limits.min - 128) | (levels > limits.max + 128)).mean() > _MOST_CLIPPED:
        low, high = (place.scale * (end - place.zero_point) for end in (-128, 127))
        raise RowcastError(
            f"{path}: its values span {reals.min():.3g} to {reals.max():.3g}, but the model's "
            f"input is quantised for {low:.3g} to {high:.3g}. Scale them as in training."
        )
    return levels.clip(limits.min, limits.max)
