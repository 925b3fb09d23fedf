"""The runtime on a board: whether it is this version's, and how to swap in one that is."""

from __future__ import annotations

import posixpath
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import rowcast

from ..errors import RowcastError
from ..packing.container import BundleFile
from ..runtime.build import runtime_files
from .scripts import script
from .storage import Change, Storage, staged_path

_PACKAGE = "rowcast"


@cache
def digest() -> str:
    """Names this version of the runtime. It needs no build, and holds for a frozen copy too."""
    folder = Path(rowcast.__file__).parent
    sources = sorted(path.read_text("utf-8") for path in folder.rglob("*.py"))
    return sha256("\n".join([version("rowcast"), *sources]).encode()).hexdigest()[:16]


def stamped_runtime(architecture: str, only_for: BundleFile | None = None) -> dict[str, bytes]:
    """Each file's path under a folder on `sys.path`, and its contents.

    `only_for` leaves out the viper kernels that this bundle does not use.
    """
    files = runtime_files(architecture)
    if only_for:
        manifest, prefix = only_for.manifest, f"{_PACKAGE}/viper_"
        used = () if "native" in manifest else ("start", "advance", *manifest["kernels"])
        wanted = {f"{prefix}{name}.mpy" for name in used}
        files = {n: files[n] for n in files if n in wanted or not n.startswith(prefix)}
    return files | {f"{_PACKAGE}/stamp.py": f"DIGEST = {digest()!r}\n".encode()}


class Imported(NamedTuple):
    """What `import rowcast` finds on the board."""

    path: str | None
    stamp: str | None

    @property
    def is_current(self) -> bool:
        return self.stamp == digest()


def imported_runtime(storage: Storage) -> Imported:
    return Imported(*storage.ask("imported_runtime"))


def require_runtime(storage: Storage) -> None:
    found = imported_runtime(storage)
    if not found.is_current:
        problem = (
            "a runtime from another version of rowcast" if found.path else "no Rowcast runtime"
        )
        raise RowcastError(
            f"The board has {problem}. "
            f"Install this one with `rowcast flash --port {storage.connection.port}`."
        )


class RuntimeUpdate:
    """Adds to a change what it takes to make the board's runtime current, if anything.

    The new package is built whole beside the old one, since a mix of the two might not run.
    """

    def __init__(self, storage: Storage, change: Change, only_for: BundleFile | None) -> None:
        self._storage, firmware = storage, storage.connection.firmware
        self._library = firmware.library
        self._bridge = posixpath.join(self._library, f"{_PACKAGE}.py")
        self.folder = posixpath.join(self._library, _PACKAGE)
        self.found = imported_runtime(storage)
        self.staged_root: str | None = None  # the folder to put on sys.path to try the new one
        files = stamped_runtime(firmware.architecture, only_for)
        self.size = sum(map(len, files.values()))
        if self.found.path and posixpath.dirname(self.found.path) != self.folder:
            self._accept_other(self.found.path)
        else:
            self._plan(files, change)

    def _accept_other(self, path: str) -> None:
        if not self.found.is_current:
            raise RowcastError(
                f"The runtime belongs in {self.folder}, but `import rowcast` on the board finds "
                f"{path} first. Rename or remove that; if it is frozen, rebuild the firmware."
            )
        self.folder = posixpath.dirname(path)

    def _plan(self, files: dict[str, bytes], change: Change) -> None:
        storage, library = self._storage, self._library
        sizes = storage.ask("sizes_under", self.folder)
        present = {path.removeprefix(f"{library}/"): size for path, size in sizes.items()}
        changed = {
            name: data
            for name, data in files.items()
            if name not in present or not storage.holds(f"{library}/{name}", data)
        }
        # Modules that this version dropped go. Anything else is the user's, and stays.
        kept = [name for name in present if name in files or not name.endswith(".mpy")]
        for name in kept:
            if name.removesuffix(".py") + ".mpy" in files:
                raise RowcastError(
                    f"The board's {library}/{name} would hide part of the runtime. "
                    "Rename or remove it."
                )
        if not changed and len(kept) == len(present):
            return
        self.staged_root = root = staged_path(library, "new")
        change.sends |= {f"{root}/{name}": data for name, data in changed.items()}
        for name in set(kept) - set(changed):
            change.copies[f"{root}/{name}"] = (f"{library}/{name}", present[name])
        swap = [(f"{root}/{_PACKAGE}", self.folder)]
        if storage.exists(self.folder):
            bridge, staged = script("bridge").encode(), f"{root}/bridge"
            if storage.exists(self._bridge) and not storage.holds(self._bridge, bridge):
                raise RowcastError(f"The board's {self._bridge} is in the way. Rename it.")
            change.sends[staged] = bridge
            retired = staged_path(library, "old")  # which the bridge knows by name
            swap = [(staged, self._bridge), (self.folder, retired), *swap, (self._bridge, staged)]
        change.renames += swap
