"""Changes a board in three steps: write beside the old, test, and switch."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from pathlib import Path

from ..bundle.container import BundleFile, open_bundle
from ..errors import RowcastError
from ..files import BUNDLE
from .connection import BoardSummary, Connection, connect
from .detection import core_at, refuse_foreign
from .romfs import MOUNT, Extent, Romfs
from .runtime_update import RuntimeUpdate, imported_runtime, require_runtime
from .storage import Change, Progress, Storage
from .verification import frame_seconds, refusal, self_test_failure

# Takes a question, and returns the user's answer.
Confirm = Callable[[str], bool]

_UNCHANGED = "Nothing was replaced; --force goes ahead regardless."


class Flashed(BoardSummary):
    path: str
    runtime_bytes: int
    sent_bytes: int  # 0 if the board already had this runtime


class Pushed(BoardSummary):
    name: str
    path: str
    bundle_bytes: int
    sent_bytes: int
    has_runtime: bool
    self_tested: bool
    hidden_copy: str | None  # an older copy in ROMFS, which this one hides
    weights_in_ram: bool  # for want of a ROMFS


def flash_runtime(
    port: str | None = None,
    progress: Progress | None = None,
    transport: str = "mpremote",
    force: bool = False,
) -> Flashed:
    """Installs the `rowcast` package, built for the board that answers at `port`.

    Without `force`, it refuses if a bundle that works on the board now would stop working.
    """
    with connect(port, transport) as connection:
        return Installation(connection, progress, force).finish_runtime()


def push_bundle(
    bundle: str | Path,
    port: str | None = None,
    progress: Progress | None = None,
    transport: str = "mpremote",
    force: bool = False,
) -> Pushed:
    """Copies a bundle to the board's ROMFS if its weights are mapped, or else to its files.

    Without `force`, it replaces the old copy only if the new one passes its self-test.
    """
    opened = open_bundle(bundle)
    with connect(port, transport) as connection:
        installation = Installation(connection, progress, force)
        installation.add_bundle(opened)
        return installation.finish()


class Installation:
    """Gathers what is to go on a board. Nothing is written until it is finished."""

    def __init__(self, connection: Connection, progress: Progress | None, force: bool) -> None:
        self._connection, self._progress, self._force = connection, progress, force
        self._storage, self._change = Storage(connection), Change()
        self._runtime: RuntimeUpdate | None = None
        self._bundle: BundleFile | None = None
        self._rom: Romfs | None = None
        self._program: bytes | None = None
        self._path = ""

    def add_runtime(self, only_for: BundleFile | None = None) -> RuntimeUpdate:
        self._runtime = RuntimeUpdate(self._storage, self._change, only_for)
        return self._runtime

    def add_bundle(self, bundle: BundleFile) -> None:
        refuse_foreign(bundle, core_at(self._connection))
        storage, name = self._storage, bundle.path.name
        # PSRAM is quicker than flash, and `load` copies weights to it only from an ordinary file.
        is_for_rom = bundle.board.weights == "mapped" or not bundle.board.psram_bytes
        rom = Romfs(storage) if bundle.manifest["mapped"] and is_for_rom else None
        self._bundle, self._rom = bundle, rom if rom and rom.is_writable else None
        in_files = posixpath.join(storage.home, name)
        self._path = posixpath.join(MOUNT, name) if self._rom else in_files
        for path in sorted({in_files, self._path}):
            if path == storage.program or not storage.may_replace(path, BUNDLE):
                raise RowcastError(
                    f"The board's {path} is not a bundle, and would be lost. "
                    "Give the bundle another name, or remove that with `mpremote rm`."
                )

    def add_program(self, data: bytes, confirm: Confirm | None) -> None:
        path = self._storage.program
        if self._storage.holds(path, data):
            return
        question = f"Replace the board's {path}? It will be lost."
        if self._storage.exists(path) and not (confirm and confirm(question)):
            raise RowcastError(
                f"The board has its own {path}, so nothing was changed. "
                "Save it with `mpremote cp :main.py old_main.py`, and add --yes to replace it."
            )
        self._program = data

    def finish_runtime(self) -> Flashed:
        """Installs the whole runtime, and nothing else."""
        runtime = self.add_runtime()
        with self._storage.tidy(*self._connection.firmware.libraries):
            self._storage.stage(self._change, self._progress)
            self._check_other_bundles()
            self._storage.switch(self._change)
        return {
            **self._connection.summary,
            "path": runtime.folder,
            "runtime_bytes": runtime.size,
            "sent_bytes": self._change.sent_bytes,
        }

    def finish(self) -> Pushed:
        """Installs the bundle, together with any runtime and program that were added."""
        assert self._bundle
        with self._storage.tidy(*(self._connection.firmware.libraries if self._runtime else ())):
            return self._install(self._bundle)

    def _install(self, bundle: BundleFile) -> Pushed:
        storage, change, rom = self._storage, self._change, self._rom
        found = imported_runtime(storage)
        has_runtime = bool(self._runtime or found.path)
        if not self._runtime and (found.is_current if self._force else has_runtime):
            require_runtime(storage, bundle)
        data, name = bundle.path.read_bytes(), bundle.path.name
        place: str | Extent = self._path
        sent = change.sent_bytes + len(self._program or b"")
        if not (rom.holds(name, data) if rom else storage.holds(self._path, data)):
            sent += len(data)
            place = (
                rom.stage(name, data, change, self._progress)
                if rom
                else change.replace(self._path, data)
            )
        in_files, in_rom = (posixpath.join(folder, name) for folder in (storage.home, MOUNT))
        if rom and storage.exists(in_files):
            # `rowcast.load` looks among the files first, so an older copy would hide this one.
            change.then("storage", "discard", in_files)
        if self._program is not None:
            change.end_with_program(storage.program, self._program)
        storage.stage(change, self._progress)
        tested = has_runtime and not self._force
        if tested:
            seconds = frame_seconds(bundle)
            if failure := self_test_failure(self._connection, place, self._new_runtime, seconds):
                raise refusal(name, f"{failure} {_UNCHANGED}")
        self._check_other_bundles()
        storage.switch(change)
        if isinstance(place, Extent):
            self._connection.reset()  # which mounts the new index
        return {
            **self._connection.summary,
            "name": name,
            "path": self._path,
            "bundle_bytes": len(data),
            "sent_bytes": sent,
            "has_runtime": has_runtime,
            "self_tested": tested,
            "hidden_copy": in_rom if not rom and storage.exists(in_rom) else None,
            "weights_in_ram": bundle.manifest["mapped"] and not (rom or bundle.board.psram_bytes),
        }

    @property
    def _new_runtime(self) -> str | None:
        return self._runtime.staged_root if self._runtime else None

    def _check_other_bundles(self) -> None:
        """A new runtime must run every bundle that the old one does."""
        if self._force or not (self._runtime and self._runtime.found.path and self._new_runtime):
            return
        for folder in (self._storage.home, MOUNT):
            for name in self._storage.ask("names_in", folder):
                path = posixpath.join(folder, name)
                if not name.endswith(".rcb") or path == self._path:
                    continue
                failure = self_test_failure(self._connection, path, self._new_runtime)
                if failure and not self_test_failure(self._connection, path):
                    raise RowcastError(
                        f"The board's {path} would stop working under the new runtime. {failure} "
                        f"`rowcast deploy` replaces the two together. {_UNCHANGED}"
                    )
