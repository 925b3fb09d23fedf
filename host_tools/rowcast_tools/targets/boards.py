"""Board profiles: the built-in ones in boards/, or a user's own file."""

from __future__ import annotations

import json
import tomllib
from dataclasses import MISSING, asdict, dataclass, fields
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..errors import RowcastError

_SMALL_OBJECTS_BYTES = 24 << 10  # what the runtime and a program take of the heap's first block


@dataclass(frozen=True)
class Board:
    name: str
    core: str
    clock_mhz: int
    heap_bytes: int  # free under stock firmware
    flash_bytes: int  # the filesystem's size
    weights: str  # what stock firmware offers: file or mapped
    # The pools of an ESP32. Each is 0 on a board that has no such pool, and in an older profile.
    largest_block_bytes: int = 0  # the most of the heap that one allocation can get
    executable_bytes: int = 0  # the largest block of the only RAM that code can run from
    psram_bytes: int = 0  # if there is any, the heap lies in it
    cores: int = 1  # 2 on an RP2040 or RP2350, where MicroPython lends out the second

    @property
    def architecture(self) -> str:
        from .cores import CORES  # It loads numpy, which `rowcast --help` must not wait for.

        return CORES[self.core].architecture

    @property
    def is_esp32(self) -> bool:
        return self.core.startswith("xtensa") or self.executable_bytes > 0

    def block_beside(self, size: int) -> int:
        """The most that one allocation can get, if another takes `size` bytes."""
        largest = self.largest_block_bytes or self.heap_bytes
        other = self.heap_bytes - largest - _SMALL_OBJECTS_BYTES
        if size > largest:
            return 0
        return largest if size <= other else max(largest - size, other)


def board_names() -> list[str]:
    folders = files("rowcast_boards").iterdir()
    return sorted(folder.name for folder in folders if (folder / "board.toml").is_file())


def load_board(name: str | Path | Board) -> Board:
    """A built-in board by name, or a profile file by path."""
    if isinstance(name, Board):
        return name
    built_in = name in board_names()
    path = files("rowcast_boards") / str(name) / "board.toml" if built_in else Path(name)
    try:
        return _validated(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError:
        raise RowcastError(
            f"There is no board or profile file called {str(name)!r}. "
            f"Choose one of {', '.join(board_names())} or auto, or give the path of a profile."
        ) from None
    except ValueError as error:
        raise RowcastError(
            f"The board profile {name} is not valid: {error}. "
            "Save it as UTF-8 TOML with the keys in docs/reference/boards.md."
        ) from None


def profile_text(board: Board) -> str:
    """The file that `load_board` reads back as this board."""
    given = {key: value for key, value in asdict(board).items() if value != 0}
    return "".join(f"{key} = {json.dumps(x, ensure_ascii=False)}\n" for key, x in given.items())


def _validated(profile: dict[str, Any]) -> Board:
    from .cores import CORES

    kinds = {field.name: field.type for field in fields(Board)}
    optional = {field.name for field in fields(Board) if field.default is not MISSING}
    choices = {"core": tuple(CORES), "weights": ("file", "mapped")}
    problems = [f"`{key}` is not a known key" for key in profile if key not in kinds]
    for key, kind in kinds.items():
        value = profile.get(key)
        if key in optional and profile.get(key, 0) == 0:
            continue
        if key in choices and value not in choices[key]:
            problems.append(f"`{key}` must be one of {', '.join(choices[key])}")
        elif type(value).__name__ != kind or (isinstance(value, int) and value <= 0):
            problems.append(f"`{key}` must be {'text' if kind == 'str' else 'a positive integer'}")
    if problems:
        raise ValueError("; ".join(problems))
    return Board(**profile)
