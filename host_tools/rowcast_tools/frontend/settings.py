"""An op's attributes or options. One that no converter reads is refused, and never ignored."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .problems import Problem, printable


class Settings(Mapping[str, Any]):
    """Notes which values are read. `in` reads none."""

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
        """Call it once the op is converted. The `idle` settings cannot change its result."""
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
