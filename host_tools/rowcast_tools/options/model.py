"""Options for reading the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .declaration import option


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    labels: str | Path | Sequence[str] | None = option("A text file with one class name per line.")
