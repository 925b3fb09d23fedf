"""What the parts of the benchmark share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...options import Options

Case = TypeVar("Case")
# One line of a table: the headings, each with its value.
Row = dict[str, str | float | None]

# Each part, and the argument that it needs.
PARTS = {
    "models": "CORPUS",
    "layers": "CORPUS",
    "shapes": None,
    "ops": None,
    "recurrent": None,
    "state": None,
    "camera": None,
    "jpeg": "CORPUS",
    "sound": "CORPUS",
    "host": None,
    "planning": None,
    "runtime": "--port",
    "decoders": "--port",
}


class Request(NamedTuple):
    """What the user asked to have measured."""

    corpus: Path
    options: Options
    only: Sequence[str]
    port: str | None
    progress: Callable[[int, int], None]

    def wants(self, name: str) -> bool:
        return not self.only or any(text in name for text in self.only)

    def each(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Yields the cases, and reports progress as they are measured."""
        listed = list(cases)
        for done, case in enumerate(listed):
            self.progress(done, len(listed))
            yield case
        self.progress(len(listed), len(listed))
