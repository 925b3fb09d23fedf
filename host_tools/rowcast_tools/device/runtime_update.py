"""The runtime on a board: whether it is this version's, and how to swap in one that is."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import rowcast

from ..bundle.container import BundleFile
from ..codegen.board_package.build import MACHINE_SEQUENCER, MODULES, runtime_files
from ..errors import RowcastError
from .scripts import script
from .storage import Change, Storage, staged_path

_PACKAGE, _KERNEL = "rowcast", "viper_"
# No program imports modules that start like this, so they are needed only if a bundle uses them.
_ON_DEMAND = (_KERNEL, "jpeg", "listening", "nibbles", "pair_sequencer", "second_core", "state")
_STAMP, _MAX_STAMP_BYTES = f"{_PACKAGE}/stamp.py", 4096


@cache
def digest() -> str:
    """Names this version of the runtime. It needs no build, and holds for a frozen copy too."""
    folder = Path(rowcast.__file__).parent
    sources = sorted(path.read_text("utf-8") for path in folder.rglob("*.py"))
    return sha256("\n".join([version("rowcast"), *sources]).encode()).hexdigest()[:16]


def stamp_file() -> dict[str, bytes]:
    """The stamp lists this version's modules, so that an update can tell them from the user's."""
    return {_STAMP: f"DIGEST = {digest()!r}\n# Modules: {' '.join(MODULES)}\n".encode()}


def _stamped_files(storage: Storage, library: str) -> set[str]:
    """The modules that the board's stamp lists, as paths under the library."""
    stamp = storage.head(f"{library}/{_STAMP}", _MAX_STAMP_BYTES).decode(errors="replace")
    names = " ".join(re.findall(r"# Modules: (.*)\n", stamp)).split()
    return {f"{_PACKAGE}/{name}.mpy" for name in names}


def _library_of(storage: Storage) -> str:
    """The lib folder that has the runtime, or else the one beside the bundles."""
    libraries = storage.connection.firmware.libraries
    for library in libraries:
        if any(storage.exists(f"{library}/{name}") for name in (_PACKAGE, f"{_PACKAGE}.py")):
            return library
    beside = posixpath.join(storage.home, "lib")
    return beside if beside in libraries else libraries[0]


def stamped_runtime(architecture: str, modules: Iterable[str] = MODULES) -> dict[str, bytes]:
    """Each file's path under a folder on `sys.path`, and its contents."""
    return runtime_files(architecture, modules) | stamp_file()


def _used_by(bundle: BundleFile) -> set[str]:
    """The runtime's modules that the bundle names: its kernels, its sequencer and its hooks."""
    manifest = bundle.manifest
    names = {hook[0] for hook in manifest["hooks"]}
    if "jpeg" in names:
        names |= {name for name in MODULES if name.startswith("jpeg")}
    if "native" in manifest:
        return names | {manifest["native"].get("sequencer", MACHINE_SEQUENCER)}
    return names | {_KERNEL + name for name in ("start", "advance", *manifest["kernels"])}


def _modules_in(storage: Storage, folder: str) -> set[str]:
    return {name.removesuffix(".mpy") for name in storage.ask("names_in", folder)}


class Imported(NamedTuple):
    """What `import rowcast` finds on the board."""

    path: str | None
    stamp: str | None

    @property
    def is_current(self) -> bool:
        return self.stamp == digest()


def imported_runtime(storage: Storage) -> Imported:
    return Imported(*storage.ask("imported_runtime"))


def require_runtime(storage: Storage, bundle: BundleFile) -> None:
    """Refuses a runtime of another version, and adds any modules that the bundle needs."""
    found = imported_runtime(storage)
    if not found.is_current:
        problem = (
            "a runtime from another version of rowcast" if found.path else "no Rowcast runtime"
        )
        raise RowcastError(
            f"The board has {problem}. "
            f"Install this one with `rowcast flash --port {storage.connection.port}`."
        )
    folder, change = posixpath.dirname(found.path or ""), Change()
    present = _modules_in(storage, folder)
    if "stamp.py" in present:  # a frozen runtime has no folder to add to
        missing = sorted((_used_by(bundle) - present) & set(MODULES))
        for name, data in runtime_files(storage.connection.firmware.architecture, missing).items():
            change.replace(posixpath.join(folder, posixpath.basename(name)), data)
    if change.sends:
        with storage.tidy(folder):
            storage.stage(change)
            storage.switch(change)


class RuntimeUpdate:
    """Adds to a change what it takes to make the board's runtime current, if anything.

    The new package is built whole beside the old one, since a mix of the two might not run.
    With `only_for`, it has only the on-demand modules that this bundle uses or the board has now.
    """

    def __init__(self, storage: Storage, change: Change, only_for: BundleFile | None) -> None:
        self._storage, firmware = storage, storage.connection.firmware
        self._library = _library_of(storage)
        self._bridge = posixpath.join(self._library, f"{_PACKAGE}.py")
        self.folder = posixpath.join(self._library, _PACKAGE)
        self.found = imported_runtime(storage)
        self.staged_root: str | None = None  # the folder to put on sys.path to try the new one
        kept = _used_by(only_for) | _modules_in(storage, self.folder) if only_for else MODULES
        modules = [name for name in MODULES if name in kept or not name.startswith(_ON_DEMAND)]
        files = stamped_runtime(firmware.architecture, modules)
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
        ours = _stamped_files(storage, library)
        kept = [name for name in present if name in files or name not in ours]
        for name in kept:
            if name.removesuffix(".py") + ".mpy" in files:
                raise RowcastError(
                    f"The board's {library}/{name} would hide part of the runtime. "
                    "Rename or remove it."
                )
            if ours and name in changed and name not in (*ours, _STAMP):
                raise RowcastError(
                    f"The board's {library}/{name} has the name of a new part of the runtime, "
                    "and would be lost. Rename or remove it."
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
