"""Turns the folders among a user's inputs into their files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..camera.pictures import PICTURE_SUFFIXES, Picture
from ..errors import RowcastError

Input = str | Path | Picture | bytes | bytearray | NDArray[Any]
_SUFFIXES = (*PICTURE_SUFFIXES, ".npy", ".raw")


def files_in(folder: Path) -> list[Path]:
    """Its pictures, tensors and raw frames at any depth, in order. Hidden ones are left out."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def expand_inputs(inputs: Iterable[Input]) -> list[Input]:
    expanded: list[Input] = []
    for source in [inputs] if isinstance(inputs, (str, Path)) else inputs:
        if not isinstance(source, (str, Path)) or not Path(source).is_dir():
            expanded.append(source)
        elif files := files_in(Path(source)):
            expanded += files
        else:
            raise RowcastError(
                f"{source} holds nothing to run. Give a folder of {', '.join(_SUFFIXES)} files."
            )
    return expanded
