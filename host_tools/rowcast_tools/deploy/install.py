"""What `rowcast flash` and `rowcast push` do."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import Any

from rowcast import layout

from ..errors import RowcastError
from ..packing.container import open_bundle
from ..runtime.build import runtime_files
from .connection import Connection, connect
from .storage import Progress, Storage

_PACKAGE = "rowcast"


def flash_runtime(port: str | None = None, progress: Progress | None = None) -> dict[str, Any]:
    """Installs the `rowcast` package, built for the board that answers at `port`."""
    with connect(port) as connection:
        firmware, storage = connection.firmware, Storage(connection)
        folder = posixpath.join(firmware.library, _PACKAGE)
        built = runtime_files(firmware.architecture)
        files = {posixpath.relpath(path, _PACKAGE): data for path, data in built.items()}
        sent = storage.write(folder, files, progress)
        _check_import(storage.runtime_path(), folder)
        size = sum(map(len, files.values()))
        return _outcome(connection, folder, sent) | {"runtime_bytes": size}


def push_bundle(
    bundle: str | Path, port: str | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Copies a bundle to where `rowcast.load` finds it by its file's name."""
    source = open_bundle(bundle).path
    data = source.read_bytes()
    with connect(port) as connection:
        storage = Storage(connection)
        path = posixpath.join(storage.home, source.name)
        is_ours = source.suffix == ".rcb" or storage.starts_with(path, layout.MAGIC)
        if not is_ours and storage.exists(path):
            raise RowcastError(
                f"The board's {path} is not a bundle, and would be lost. "
                "Give the bundle a name that ends in .rcb."
            )
        sent = storage.write(storage.home, {source.name: data}, progress)
        details = {"bundle_bytes": len(data), "has_runtime": storage.runtime_path() is not None}
        return _outcome(connection, path, sent) | details


def _check_import(found: str | None, folder: str) -> None:
    if found != posixpath.join(folder, "__init__.mpy"):
        raise RowcastError(
            f"The runtime is in {folder}, but `import rowcast` on the board finds "
            f"{found or 'something else'} first. Rename or remove that."
        )


def _outcome(connection: Connection, path: str, sent_bytes: int) -> dict[str, Any]:
    return {
        "port": connection.port,
        "micropython": connection.firmware.version,
        "architecture": connection.firmware.architecture,
        "path": path,
        "sent_bytes": sent_bytes,
    }
