"""The runtime on a board: whether it is this version's, and how to swap in one that is."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import rowcast
from rowcast import archive

from ..bundle.container import BundleFile
from ..codegen.board_package.archive import names_in
from ..codegen.board_package.build import BUT_KERNELS, MACHINE_SEQUENCER, MODULES, runtime_files
from ..errors import RowcastError
from ..ir.manifest import Manifest
from .bundles_on_board import bundle_paths, manifest_at
from .scripts import script
from .storage import Change, Storage, staged_path

_PACKAGE, _KERNEL = "rowcast", "viper_"
# No program imports modules that start like this, so they are needed only if a bundle uses them.
_ON_DEMAND = (
    _KERNEL,
    "jpeg",
    "lasting",
    "listening",
    "nibbles",
    "pair_sequencer",
    "second_core",
    "state",
)
_STAMP, _MAX_STAMP_BYTES = f"{_PACKAGE}/stamp.py", 4096
_ARCHIVE = f"{_PACKAGE}/{archive.FILE}"
_LARGE_HOOK = "warp"  # Where flash is short, its modules are on demand too.
_SMALL_FLASH_BYTES = 256 << 10
_FILES_A_REPLY = 16
_SMALL_BLOCK_BYTES = 1024  # With blocks so small, stubs would waste more than an archive saves.
_DROPPED_SINCE_FIRST_RELEASE = ("desktop_viper", "engine", "loader")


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
    """The runtime's own files, as paths under the library. The first release's stamp lists none."""
    stamp = storage.head(f"{library}/{_STAMP}", _MAX_STAMP_BYTES).decode(errors="replace")
    names = " ".join(re.findall(r"# Modules: (.*)\n", stamp)).split()
    modules = names or (*MODULES, *_DROPPED_SINCE_FIRST_RELEASE)
    return {_STAMP, _ARCHIVE, *(f"{_PACKAGE}/{name}.mpy" for name in modules)}


def _library_of(storage: Storage) -> str:
    """The lib folder that has the runtime, or else the one beside the bundles."""
    libraries = storage.connection.firmware.libraries
    for library in libraries:
        if any(storage.exists(f"{library}/{name}") for name in (_PACKAGE, f"{_PACKAGE}.py")):
            return library
    beside = posixpath.join(storage.home, "lib")
    return beside if beside in libraries else libraries[0]


def stamped_runtime(
    architecture: str, modules: Iterable[str] = MODULES, used: Iterable[str] | None = BUT_KERNELS
) -> dict[str, bytes]:
    """Each file's path under a folder on `sys.path`, and its contents."""
    return runtime_files(architecture, modules, used) | stamp_file()


def _used_by(manifest: Manifest) -> set[str]:
    """The modules that a bundle names: its kernels, its sequencer, and all of its hooks."""
    hooks = tuple(hook[0] for hook in manifest["hooks"])
    names = {name for name in MODULES if name.startswith(hooks)} | {"state"} & manifest.keys()
    names |= {"listening"} if "listener" in manifest else set()
    if "native" in manifest:
        return names | {manifest["native"].get("sequencer", MACHINE_SEQUENCER)}
    return names | {_KERNEL + name for name in ("start", "advance", *manifest["kernels"])}


def _modules_in(storage: Storage, folder: str) -> set[str]:
    files = {name.removesuffix(".mpy") for name in storage.ask("names_in", folder)}
    return files | names_in(storage.head(f"{folder}/{archive.FILE}", _MAX_STAMP_BYTES), MODULES)


class Imported(NamedTuple):
    """What `import rowcast` finds on the board."""

    path: str | None
    stamp: str | None

    @property
    def is_current(self) -> bool:
        return self.stamp == digest()


def _measure_under(storage: Storage, folder: str) -> dict[str, tuple[int, int]]:
    """Each file's size and checksum. Reading files fragments the heap, so replies must be short."""
    names = storage.ask("names_in", folder)
    found: dict[str, tuple[int, int]] = {}
    for start in range(0, len(names), _FILES_A_REPLY):
        some = names[start : start + _FILES_A_REPLY]
        for name, size in zip(some, storage.ask("measure_some", folder, some), strict=True):
            path = f"{folder}/{name}"
            found |= {path: size} if size else _measure_under(storage, path)
    return found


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
        missing = sorted((_used_by(bundle.manifest) - present) & set(MODULES))
        architecture = storage.connection.firmware.architecture
        for name, data in runtime_files(architecture, missing, None).items():
            change.replace(posixpath.join(folder, posixpath.basename(name)), data)
    if change.sends:
        with storage.tidy(folder):
            storage.stage(change)
            storage.switch(change)


class Planned(NamedTuple):
    """One way to make the board's runtime current."""

    change: Change
    staged_root: str | None  # the folder to put on sys.path to try the new one
    size: int
    is_reduced: bool  # it has fewer modules than were asked for


class RuntimeUpdate:
    """Finds what it takes to make the board's runtime current, if anything.

    The new package is built whole beside the old one, since a mix of the two might not run.
    With `only_for`, it has only the on-demand modules that bundles use or the board has now.
    """

    def __init__(self, storage: Storage, only_for: BundleFile | None) -> None:
        self._storage, self._only_for = storage, only_for
        self._library = library = _library_of(storage)
        self._bridge = posixpath.join(library, f"{_PACKAGE}.py")
        self.folder = posixpath.join(library, _PACKAGE)
        self.found = imported_runtime(storage)
        self._space = storage.space(library)
        self._is_elsewhere = posixpath.dirname(self.found.path or f"{self.folder}/") != self.folder
        measured = {} if self._is_elsewhere else _measure_under(storage, self.folder)
        self._present = {path.removeprefix(f"{library}/"): each for path, each in measured.items()}
        self._ours = _stamped_files(storage, library)
        if self._is_elsewhere:
            self._accept_other(self.found.path or "")

    def _accept_other(self, path: str) -> None:
        if not self.found.is_current:
            raise RowcastError(
                f"The runtime belongs in {self.folder}, but `import rowcast` on the board finds "
                f"{path} first. Rename or remove that; if it is frozen, rebuild the firmware."
            )
        self.folder = posixpath.dirname(path)

    @property
    def old_files(self) -> dict[str, int]:
        """The path and size of each file of the board's runtime. The stamp comes last."""
        names = sorted(self._ours & set(self._present), key=lambda name: (name == _STAMP, name))
        return {f"{self._library}/{name}": self._present[name][0] for name in names}

    def plans(self, without_old: bool = False) -> Iterator[Planned]:
        """The plan that was asked for, and then smaller ones for a board that is short of flash."""
        architecture = self._storage.connection.firmware.architecture
        has_archive = self._space.block > _SMALL_BLOCK_BYTES
        for modules, used in self._selections:
            files = stamped_runtime(architecture, modules, used if has_archive else None)
            change = Change()
            root = None if self._is_elsewhere else self._plan(files, change, without_old)
            is_reduced = len(modules) < len(self._selections[0][0])
            yield Planned(change, root, sum(map(len, files.values())), is_reduced)

    @cached_property
    def _selections(self) -> list[tuple[Sequence[str], Iterable[str]]]:
        """The modules to install, with those that bundles are expected to load."""
        storage, only_for = self._storage, self._only_for
        manifests = [manifest_at(storage, path) for path in bundle_paths(storage)]
        manifests.append(only_for.manifest if only_for else None)
        used = {name for each in manifests if each for name in _used_by(each)}
        kept = used | _modules_in(storage, self.folder)
        seldom = (*_ON_DEMAND, _LARGE_HOOK)
        optional = seldom if self._space.total < _SMALL_FLASH_BYTES else _ON_DEMAND
        usual = [name for name in MODULES if name in kept or not name.startswith(optional)]
        least = [name for name in MODULES if name in used or not name.startswith(seldom)]
        # What `flash` installed keeps its form, so that a later `deploy` need not send it again.
        is_whole = not only_for or len(usual) == len(MODULES)
        whole = [(MODULES, BUT_KERNELS)] if is_whole else []
        return [*whole, (usual, used), (least, used.intersection(BUT_KERNELS))]

    def _plan(self, files: dict[str, bytes], change: Change, without_old: bool) -> str | None:
        storage, library, ours = self._storage, self._library, self._ours
        present = {
            name: each for name, each in self._present.items() if not (without_old and name in ours)
        }
        changed = {
            name: data
            for name, data in files.items()
            if present.get(name) != (len(data), crc32(data))
        }
        # Modules that this version dropped go. Anything else is the user's, and stays.
        kept = [name for name in present if name in files or name not in ours]
        for name in kept:
            module = posixpath.splitext(name)[0].removeprefix(f"{_PACKAGE}/")
            if name.endswith(".py") and module in MODULES:
                raise RowcastError(
                    f"The board's {library}/{name} would hide part of the runtime. "
                    "Rename or remove it."
                )
            if name not in ours and (
                name in changed or (name.endswith(".mpy") and module in MODULES)
            ):
                raise RowcastError(
                    f"The board's {library}/{name} has the name of a new part of the runtime, "
                    "and would be lost. Rename or remove it."
                )
        if not changed and len(kept) == len(present):
            return None
        root = staged_path(library, "new")
        change.sends |= {f"{root}/{name}": data for name, data in changed.items()}
        for name in set(kept) - set(changed):
            change.copies[f"{root}/{name}"] = (f"{library}/{name}", present[name][0])
        swap = [(f"{root}/{_PACKAGE}", self.folder)]
        if storage.exists(self.folder):
            bridge, staged = script("bridge").encode(), f"{root}/bridge"
            if storage.exists(self._bridge) and not storage.holds(self._bridge, bridge):
                raise RowcastError(f"The board's {self._bridge} is in the way. Rename it.")
            change.sends[staged] = bridge
            retired = staged_path(library, "old")  # which the bridge knows by name
            swap = [(staged, self._bridge), (self.folder, retired), *swap, (self._bridge, staged)]
        change.renames += swap
        return root
