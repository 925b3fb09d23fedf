"""Options that tell one bundle from another, on the host and on a board."""

from __future__ import annotations

from dataclasses import dataclass

from .declaration import option


@dataclass(frozen=True, kw_only=True)
class IdentityOptions:
    name: str | None = option("A name that the bundle carries. By default, its file's name serves.")
    version: str | None = option("A version that it carries. By default, its checksum serves.")
