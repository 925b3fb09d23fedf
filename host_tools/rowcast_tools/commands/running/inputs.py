"""Turns the folders among a user's inputs into their files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...errors import RowcastError
from ...pictures.files import Picture
from ...pictures.inputs import INPUT_SUFFIXES, files_in

Input = str | Path | Picture | bytes | bytearray | NDArray[Any]


def expand_inputs(inputs: Iterable[Input]) -> list[Input]:
    expanded: list[Input] = []
    for source in [inputs] if isinstance(inputs, (str, Path)) else inputs:
        if not isinstance(source, (str, Path)) or not Path(source).is_dir():
            expanded.append(source)
        elif files := files_in(Path(source)):
            expanded += files
        else:
            raise RowcastError(
                f"{source} holds nothing to run. "
                f"Give a folder of {', '.join(INPUT_SUFFIXES)} files."
            )
    return expanded
