"""A folder of samples with a subfolder for each class, as `eval` and `--calibrate` take it."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import RowcastError
from .tensors import Sample

_NAMES_SHOWN = 12
_MOST_INDICES = 1 << 16
_composed = partial(unicodedata.normalize, "NFC")
# Ways to compare names, strictest first. macOS stores an accent apart from its letter.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    _composed,
    lambda name: _composed(_composed(name).casefold()),
)


class Truth(NamedTuple):
    """What a subfolder stands for. Several classes may share one label, and each is then right."""

    numbers: tuple[int, ...]
    name: str


class Classes:
    """The classes among which an output chooses."""

    def __init__(
        self, shape: Sequence[int], dtype: str, scale: float, zero_point: int, labels: Sequence[str]
    ) -> None:
        size = math.prod(shape)
        self._is_lone = size == 1
        self._is_index = size == 1 and dtype in ("int32", "int64")
        # A lone score is for class 1. It is a probability, or a logit if it goes well below zero.
        self._threshold = 0.0 if scale * (-128 - zero_point) < -0.5 else 0.5
        self._count = _MOST_INDICES if self._is_index else max(2, size)
        self._labels = [] if len(labels) != size or self._is_index else list(labels)
        if size == len(self._labels) == 1:
            self._labels.insert(0, "0")
        self._uses = Counter(self._labels)

    def answer(self, best: int, score: float) -> int:
        """The class that an output chooses, given the place and the value of its best score."""
        if self._is_index:
            return round(score)
        return int(score >= self._threshold) if self._is_lone else best

    def name(self, number: int) -> str:
        """The class's label, with its number added if another class has the same label."""
        if not self._labels:
            return str(number)
        label = self._labels[number]
        return label if self._uses[label] == 1 else f"{label} ({number})"

    def truths(self, folder: Path, files: Iterable[Path]) -> dict[Path, Truth]:
        """Each file's class, from the subfolder of `folder` that it lies in."""
        subfolders = {}
        for path in files:
            name, *rest = path.relative_to(folder).parts
            if not rest:
                raise RowcastError(f"{path} is not in a class's folder. {self._advice(folder)}")
            subfolders[path] = name
        names = list(dict.fromkeys(subfolders.values()))
        labelled = {name: truth for name in names if (truth := self._by_label(folder, name))}
        numbered = {name: self._by_number(folder, name) for name in names if name not in labelled}
        for name, truth in labelled.items():
            if numbered and self._number_in(name) not in (None, *truth.numbers):
                raise RowcastError(
                    f"{folder / name} may be class {name} or the label of class "
                    f"{truth.numbers[0]}, since {folder / next(iter(numbered))} is named by its "
                    f"class number. Name every subfolder by its label: {self._shown()}."
                )
        found = labelled | numbered
        return {path: found[name] for path, name in subfolders.items()}

    def truths_of(self, samples: Sequence[Sample], given: Path) -> list[Truth]:
        """The classes of a file's or folder's samples. They go all by label, or all by number."""
        names = [sample.class_name(given) for sample in samples]
        examples = dict(zip(reversed(names), reversed(samples), strict=True))
        found = {name: self._by_label(given, name) for name in examples}
        unknown = [name for name in reversed(examples) if not found[name]]
        if unknown:
            # A spreadsheet may write class 1 as 1.0.
            numbers = {name: self._number_in(re.sub(r"[.,]0+$", "", name)) for name in examples}
            found = {
                name: None if number is None else Truth((number,), self.name(number))
                for name, number in numbers.items()
            }
        if not all(found.values()):
            name = next((each for each in unknown if not found[each]), unknown[0])
            raise RowcastError(
                f"The class of {examples[name]} is {name[:40]!a}, and not one of {self._shown()}. "
                "Give each sample's class in a column named `label`, or as the name of its file or "
                "subfolder. Labels come from `rowcast compile --labels`."
            )
        return [truth for name in names if (truth := found[name])]

    def _by_label(self, folder: Path, name: str) -> Truth | None:
        for spelling in _SPELLINGS:
            wanted = spelling(name)
            labels = [label for label in self._uses if spelling(label) == wanted]
            if len(labels) > 1:
                raise RowcastError(
                    f"{folder / name} may be the label {' or '.join(labels)}. "
                    "Name it exactly as the label, or by its class number."
                )
            if labels:
                numbers = (at for at, label in enumerate(self._labels) if label in labels)
                return Truth(tuple(numbers), labels[0])
        return None

    def _by_number(self, folder: Path, name: str) -> Truth:
        if (number := self._number_in(name)) is None:
            raise RowcastError(f"{folder / name} is not a class's folder. {self._advice(folder)}")
        return Truth((number,), self.name(number))

    def _number_in(self, name: str) -> int | None:
        return (
            int(name) if name.isdecimal() and len(name) < 99 and int(name) < self._count else None
        )

    def _advice(self, folder: Path) -> str:
        return (
            f"Name each subfolder of {folder} by a label or a class number: {self._shown()}. "
            "Labels come from `rowcast compile --labels`."
        )

    def _shown(self) -> str:
        names = self._labels or range(self._count)
        return ", ".join(map(str, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN)
