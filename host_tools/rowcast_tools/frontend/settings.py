"""An op's attributes or options. One that the importer does not read is refused, not ignored."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .problems import Problem, printable


class Settings(Mapping[str, Any]):
    """Remembers which values have been read. A test with `in` does not count as reading."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self._read.add(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def refuse_unread(self, kind: str, defaults: Mapping[str, Any], idle: Collection[str]) -> None:
        """Call this once the op is read. The `idle` settings cannot change its result."""
        unread = [
            f"{printable(name)} = {printable(str(value))[:40]}"
            for name, value in self._values.items()
            if name not in self._read
            and name not in idle
            and not (name in defaults and str(value) == str(defaults[name]))
        ]
        if unread:
            raise Problem(
                f"{kind} sets {' and '.join(unread)}, which is not supported",
                "Export the model without that setting, or end it earlier with --output-tensor.",
            )
