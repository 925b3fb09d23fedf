"""The samples that --calibrate names, as a network's input tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rich.console import Console
from rich.progress import track

from ...errors import RowcastError
from ...ir.inputs import InputPlace
from ...ir.tensors import Shape
from ...options.model import CalibrationOptions
from ...pictures.class_folders import Classes, Truth
from ...pictures.files import PICTURE_SUFFIXES, open_picture, picture_of
from ...pictures.inputs import files_in, fitted, read_raw_frame
from ...pictures.tensors import Inputs, Sample
from ...pictures.tones import ASK_FOR_RANGE, Normalisation, stated_normalisation
from ...sounds.files import SOUND_SUFFIXES
from ...sounds.front_ends import FEATURE_RANGE, front_end_of
from ...sounds.samples import windows_in
from ..floats import state
from ..floats.steps import Network, Range
from .rescaling import own_normalisation

Item = TypeVar("Item")
MAX_SAMPLES = 500
_STRETCH = 100  # the runs in each part of a sequence, where the whole has too many


def evenly(items: Sequence[Item], limit: int) -> list[Item]:
    """Spread over the whole list, since a folder often has its classes one after another."""
    count = min(limit, len(items))
    return [items[place * len(items) // count] for place in range(count)]


def pixel_range(network: Network, options: CalibrationOptions) -> Range | None:
    """All that a pixel can become, if the options say. The samples may lack black or white."""
    shape = picture_shape(network)
    normalisation = shape and stated_normalisation(options, shape.channels)
    if not normalisation:
        return None
    ends = normalisation.reals(np.array([[0], [255]]))
    return float(ends.min()), float(ends.max())


def picture_shape(network: Network) -> Shape | None:
    if network.given.places:
        return None
    sizes = list(network.input.dimensions)
    if network.given.channels_first:
        sizes.append(sizes.pop(1))
    if len(sizes) == 4 and sizes[:2] == [1, 1] and sizes[3] > 3:
        del sizes[0]
    if len(sizes) == 3 and sizes[0] == 1:
        sizes.append(1)
    is_picture = len(sizes) == 4 and sizes[0] == 1 and sizes[3] in (1, 3)
    return Shape(*sizes[1:]) if is_picture else None


class Samples:
    """Reads each sample again on every pass, so that their number costs no memory."""

    def __init__(self, network: Network, options: CalibrationOptions) -> None:
        self._network, self._options = network, options
        self._dimensions, self._dtype = network.input.dimensions, np.dtype(network.given.dtype)
        self._own = own_normalisation(network)
        self._files: list[Path] = []
        self._paths: list[Path] = []  # where each sample that is used comes from
        given = options.calibrate
        readers: Sequence[Callable[[], NDArray[Any]]]
        origins: list[object] = []  # with state, samples of one origin in a row are a sequence
        inputs = _inputs_of(network)
        self._rows: list[Sample] = []  # the samples of spreadsheets and .npz files
        self._front_end = front_end_of(options)
        if self._front_end and (clips := _clips(given)):
            files = {path: self._windows_in(path, len(clips)) for path in clips}
            readers = [each for in_file in files.values() for each in in_file]
            origins = [path for path in files for _ in files[path]]
            if len(readers) == len(clips):  # In a longer clip, not every window has its word.
                self._paths = self._files = clips
        elif isinstance(given, str | Path) and (tables := inputs.files_of_samples(Path(given))):
            self._rows = [each for path in tables for each in inputs.samples_in(path)]
            readers = [partial(self._tensor_in, each.frame) for each in self._rows]
            origins = [each.path for each in self._rows]
        elif network.given.places:
            if isinstance(given, str | Path):
                raise RowcastError(
                    f"--calibrate {given} has no .npz or CSV file. "
                    f"Save a stack of samples for each input: {inputs.describe()}."
                )
            groups: Iterable[Any] = [given] if isinstance(given, Mapping) else given or ()
            frames = (frame for each in groups for frame in inputs.frames_of(each))
            readers = [partial(self._tensor_in, frame) for frame in frames]
        elif isinstance(given, str | Path):
            files = {path: self._readers_of(path) for path in _files(Path(given))}
            readers = [each for in_file in files.values() for each in in_file]
            self._paths = evenly([path for path in files for _ in files[path]], MAX_SAMPLES)
            self._files = list(files)
            # A picture is one frame, so a folder of pictures is a sequence.
            origins = [
                p if p.suffix.lower() == ".npy" else p.parent for p in files for _ in files[p]
            ]
        else:
            tensors = () if given is None else given
            stacks = [self._tensors(np.asarray(one), "A sample") for one in tensors]
            readers = [each for stack in stacks for each in stack]
            origins = [at * (len(stack) > 1) for at, stack in enumerate(stacks) for _ in stack]
        if not readers:
            raise RowcastError(
                "--calibrate has no pictures, .npy tensors or CSV, nor sound for a --microphone. "
                "Give a folder of typical inputs."
            )
        self.found = len(readers)
        self._readers: list[Callable[[], NDArray[Any]]] = evenly(readers, MAX_SAMPLES)
        self.starts: Collection[int] = ()  # with state, the samples that begin a sequence
        if state.is_streaming(network):
            sequences = _sequences(origins or [None] * len(readers))
            self._readers = [readers[at] for sequence in sequences for at in sequence]
            self.starts = set(accumulate(map(len, sequences), initial=0))

    @property
    def pixel_range(self) -> Range | None:
        """All that a pixel can become, as the options or else the model's own rescaling say."""
        if self._front_end:
            return FEATURE_RANGE
        own = self._own.pixel_range if self._own and self.are_pictures else None
        return pixel_range(self._network, self._options) or own

    def __len__(self) -> int:
        return len(self._readers)

    @property
    def are_pictures(self) -> bool:
        return any(path.suffix.lower() not in (".npy", *SOUND_SUFFIXES) for path in self._files)

    def truths(self, classes: Classes, limit: int) -> list[Truth]:
        """The class of each sample that `each` gives. Without subfolders there are none."""
        folder = Path(str(self._options.calibrate))
        if self.starts:
            return []  # A class is that of a whole sequence, and not of each run.
        if any(each.label is not None or each.path != folder for each in self._rows):
            return evenly(evenly(classes.truths_of(self._rows, folder), MAX_SAMPLES), limit)
        if not any(folder in path.parent.parents for path in self._files):
            return []
        truths = classes.truths(folder, self._files)
        return [truths[path] for path in evenly(self._paths, limit)]

    def each(self, description: str, limit: int = MAX_SAMPLES) -> Iterator[NDArray[Any]]:
        """Shows a progress bar on a terminal. Any state is as the earlier samples leave it."""
        errors = Console(stderr=True)
        readers = self._readers[:limit] if self.starts else evenly(self._readers, limit)
        shown = track(
            readers, description, console=errors, transient=True, disable=not errors.is_terminal
        )
        for number, read in enumerate(shown):
            if number in self.starts:
                state.reset(self._network)
            yield (tensor := read())
            if self.starts:
                state.advance(self._network, tensor)

    def _tensor_in(self, frame: NDArray[np.uint8]) -> NDArray[Any]:
        return frame.view(self._dtype).reshape(self._dimensions)

    def _windows_in(self, clip: Path, clips: int) -> list[Callable[[], NDArray[Any]]]:
        assert self._front_end
        sides, is_planar = list(self._dimensions), self._network.given.channels_first
        if is_planar:
            sides.append(sides.pop(1))
        slices, is_by_bands = self._front_end.layout_of(sides)
        windows = windows_in(clip, self._front_end, slices, clips)
        reals = (windows.swapaxes(1, 2) if is_by_bands else windows).reshape(-1, *sides)
        reals = np.moveaxis(reals, -1, 2) if is_planar else reals
        return self._tensors(self._network.tensor_of(reals), str(clip))

    def _readers_of(self, path: Path) -> list[Callable[[], NDArray[Any]]]:
        if path.suffix.lower() == ".npy":
            try:
                return self._tensors(np.load(path, mmap_mode="r").view(np.ndarray), str(path), path)
            except (OSError, ValueError, EOFError, AttributeError) as error:
                raise RowcastError(
                    f"Cannot read {path}: {error}. Save it with numpy.save."
                ) from None
        shape = picture_shape(self._network)
        if shape is None:
            raise RowcastError(
                f"{path} is a picture, but the model's input, of shape {self._dimensions}, is "
                "not. Give --calibrate a folder of .npy tensors."
            )
        normalisation = stated_normalisation(self._options, shape.channels) or self._own
        if normalisation is None:
            raise RowcastError(
                "The samples are pictures, and the model does not show what range of pixels it "
                f"takes. {ASK_FOR_RANGE}"
            )
        return [partial(self._from_picture, path, shape, normalisation)]

    def _tensors(
        self, array: NDArray[Any], name: str, path: Path | None = None
    ) -> list[Callable[[], NDArray[Any]]]:
        """One tensor or a stack of them, with or without the batch axis."""
        one = self._dimensions[1:] if self._dimensions[:1] == (1,) else self._dimensions
        fits = array.shape[max(0, array.ndim - len(one)) :] == one
        if not fits or not (
            array.dtype == self._dtype or array.dtype.kind == self._dtype.kind == "f"
        ):
            raise RowcastError(
                f"{name} is {array.dtype.name} of shape {array.shape}, but the model takes "
                f"{self._dtype} of shape {self._dimensions}. Save it that way, or a stack of such."
            )

        # A file is opened again for each read: thousands cannot all stay open.
        source = path or array

        def read(index: int) -> NDArray[Any]:
            whole = np.load(source, mmap_mode="r") if isinstance(source, Path) else source
            return np.array(whole.reshape(-1, *self._dimensions)[index], self._dtype)

        return [partial(read, index) for index in range(array.size // math.prod(one))]

    def _from_picture(self, path: Path, shape: Shape, normalisation: Normalisation) -> NDArray[Any]:
        try:
            if path.suffix.lower() in PICTURE_SUFFIXES:
                picture = open_picture(path, 2 * max(shape))
            else:
                frame = read_raw_frame(path, {shape.size: f"a {shape} picture"})
                picture = picture_of(np.frombuffer(frame, np.uint8).reshape(shape))
        except RowcastError as error:
            raise RowcastError(f"{path}: {error}") from None
        except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
            raise RowcastError(
                f"Cannot read the sample {path}: {error}. Remove it from the folder."
            ) from None
        pixels = fitted(picture, shape, self._options)
        reals = normalisation.reals(
            pixels[..., ::-1] if self._options.channel_order == "bgr" else pixels
        )
        if self._network.given.channels_first:
            reals = reals.transpose(2, 0, 1)
        return self._network.tensor_of(reals.reshape(self._dimensions))


def _sequences(origins: Sequence[object]) -> list[range]:
    """The samples to run, in order. Too many are cut into stretches, of which some are taken."""
    ends = accumulate((len(list(run)) for _, run in groupby(origins)), initial=0)
    sequences = [range(*pair) for pair in pairwise(ends)]
    if len(origins) <= MAX_SAMPLES:
        return sequences
    parts = [each[at : at + _STRETCH] for each in sequences for at in range(0, len(each), _STRETCH)]
    return evenly(parts, MAX_SAMPLES // max(map(len, parts)))


def _inputs_of(network: Network) -> Inputs:
    step, given = network.input, network.given
    whole = InputPlace(step.name, step.dimensions, given.dtype, *step.quantization or ())
    return Inputs(given.places or [whole], whole.size)


def _clips(given: object) -> list[Path]:
    if not isinstance(given, str | Path):
        return []
    found = files_in(Path(given), SOUND_SUFFIXES) if Path(given).is_dir() else _files(Path(given))
    return evenly([path for path in found if path.suffix.lower() in SOUND_SUFFIXES], MAX_SAMPLES)


def _files(given: Path) -> list[Path]:
    if not given.exists():
        raise RowcastError(f"--calibrate {given} does not exist. Give a folder of typical inputs.")
    return files_in(given) if given.is_dir() else [given]
