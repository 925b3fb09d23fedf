"""Changes a board in three steps: write beside the old, test, and switch."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from rowcast import layout

from ..bundle.container import BundleFile, open_bundle
from ..errors import RowcastError
from ..files import BUNDLE
from .bundles_on_board import bundle_paths, is_complete
from .connection import BoardSummary, Connection, connect
from .detection import core_at, refuse_foreign
from .overwriting import Confirm as Confirm
from .overwriting import Overwriting
from .romfs import MOUNT, Extent, NoRoomInRom, Romfs
from .runtime_update import Planned, RuntimeUpdate, imported_runtime, require_runtime
from .storage import Change, NoRoom, Progress, Storage
from .verification import frame_seconds, refusal, self_test_failure

_UNCHANGED = "Nothing was replaced; --force goes ahead regardless."
_FINISHER_BYTES = 8192  # about the flash that the stand-in for main.py takes during a switch


class Flashed(BoardSummary):
    path: str
    runtime_bytes: int
    sent_bytes: int  # 0 if the board already had this runtime
    reduced_runtime: bool  # for want of flash, it has only the modules that the bundles there need
    overwritten: list[str]  # the old copies that were removed first, to make room


class Pushed(BoardSummary):
    name: str  # of the file
    bundle_name: str
    version: str
    path: str
    bundle_bytes: int
    sent_bytes: int
    has_runtime: bool
    self_tested: bool
    hidden_copy: str | None  # an older copy in ROMFS, which this one hides
    weights_in_ram: bool  # for want of a ROMFS
    reduced_runtime: bool
    overwritten: list[str]


def flash_runtime(
    port: str | None = None,
    progress: Progress | None = None,
    transport: str = "mpremote",
    force: bool = False,
    overwrite: Confirm | None = None,
) -> Flashed:
    """Installs the `rowcast` package, built for the board that answers at `port`.

    Without `force`, it refuses if a bundle that works on the board now would stop working.
    If two copies do not fit, `overwrite` is asked whether the old one may go first.
    """
    with connect(port, transport) as connection:
        return Installation(connection, progress, force, Overwriting(overwrite)).finish_runtime()


def push_bundle(
    bundle: str | Path,
    port: str | None = None,
    progress: Progress | None = None,
    transport: str = "mpremote",
    force: bool = False,
    overwrite: Confirm | None = None,
) -> Pushed:
    """Copies a bundle to the board's ROMFS if its weights are mapped, or else to its files.

    Without `force`, it replaces the old copy only if the new one passes its self-test.
    If two copies do not fit, `overwrite` is asked whether the old one may go first.
    """
    opened = open_bundle(bundle)
    with connect(port, transport) as connection:
        installation = Installation(connection, progress, force, Overwriting(overwrite))
        installation.add_bundle(opened)
        return installation.finish()


class Installation:
    """Gathers what is to go on a board. Nothing is written until it is finished."""

    def __init__(
        self,
        connection: Connection,
        progress: Progress | None,
        force: bool,
        overwriting: Overwriting | None = None,
    ) -> None:
        self._connection, self._progress, self._force = connection, progress, force
        self._storage, self._overwriting = Storage(connection), overwriting or Overwriting()
        self._runtime: RuntimeUpdate | None = None
        self._bundle: BundleFile | None = None
        self._rom: Romfs | None = None
        self._program: bytes | None = None
        self._path = ""

    def add_runtime(self, only_for: BundleFile | None = None) -> None:
        self._runtime = RuntimeUpdate(self._storage, only_for)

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
        self.add_runtime()
        assert self._runtime
        with (
            self._overwriting.admitting(),
            self._storage.tidy(*self._connection.firmware.libraries),
        ):
            plan = self._make_room({})
            self._storage.stage(plan.change, self._progress)
            self._check_other_bundles(plan)
            self._storage.switch(plan.change)
        return {
            **self._connection.summary,
            "path": self._runtime.folder,
            "runtime_bytes": plan.size,
            "sent_bytes": plan.change.sent_bytes,
            "reduced_runtime": plan.is_reduced,
            "overwritten": self._overwriting.lost,
        }

    def finish(self) -> Pushed:
        """Installs the bundle, together with any runtime and program that were added."""
        assert self._bundle
        libraries = self._connection.firmware.libraries if self._runtime else ()
        with self._overwriting.admitting(), self._storage.tidy(*libraries):
            return self._install(self._bundle)

    def _install(self, bundle: BundleFile) -> Pushed:
        storage, data, name = self._storage, bundle.path.read_bytes(), bundle.path.name
        in_files, in_rom = (posixpath.join(folder, name) for folder in (storage.home, MOUNT))
        found = imported_runtime(storage)
        has_runtime = bool(self._runtime or found.path)
        # An update in the field that was cut short leaves a spare, which a short bundle relies on.
        spare = in_files + layout.SPARE_SUFFIX
        if storage.exists(spare) and (
            is_complete(storage, in_files) or not storage.exists(in_files)
        ):
            storage.ask("discard", spare)
        if not self._runtime and (found.is_current if self._force else has_runtime):
            require_runtime(storage, bundle)
        is_new = not (self._rom.holds(name, data) if self._rom else storage.holds(in_files, data))
        sizes = {in_files: len(data)} if is_new and not self._rom else {}
        if self._program is not None:
            sizes[storage.program] = len(self._program) + _FINISHER_BYTES
        rom = self._room_in_rom(self._rom, name, len(data)) if self._rom and is_new else self._rom
        plan = self._make_room(sizes)
        change = plan.change
        sent = change.sent_bytes + len(self._program or b"") + len(data) * is_new
        place: str | Extent = self._path
        if is_new:
            place = (
                rom.stage(name, data, change, self._progress)
                if rom
                else change.replace(self._path, data)
            )
        if rom and storage.exists(in_files):
            # `rowcast.load` looks among the files first, so an older copy would hide this one.
            change.then("storage", "discard", in_files)
        if storage.exists(spare):
            change.then("storage", "discard", spare)
        if self._program is not None:
            change.end_with_program(storage.program, self._program)
        storage.stage(change, self._progress)
        tested = has_runtime and not self._force
        if tested:
            seconds = frame_seconds(bundle)
            if failure := self_test_failure(self._connection, place, plan.staged_root, seconds):
                raise refusal(name, f"{failure} {_UNCHANGED}")
        self._check_other_bundles(plan)
        storage.switch(change)
        if isinstance(place, Extent):
            self._connection.reset()  # which mounts the new index
        return {
            **self._connection.summary,
            "name": name,
            "bundle_name": bundle.report["name"],
            "version": bundle.report["version"],
            "path": self._path,
            "bundle_bytes": len(data),
            "sent_bytes": sent,
            "has_runtime": has_runtime,
            "self_tested": tested,
            "hidden_copy": in_rom if not rom and storage.exists(in_rom) else None,
            "weights_in_ram": bundle.manifest["mapped"] and not (rom or bundle.board.psram_bytes),
            "reduced_runtime": plan.is_reduced,
            "overwritten": self._overwriting.lost,
        }

    def _room_in_rom(self, rom: Romfs, name: str, size: int) -> Romfs:
        try:
            rom.check_space(name, size)
        except NoRoomInRom as shortage:
            rom = rom.without(name)
            rom.check_space(name, size)
            self._overwriting.ask([self._path], shortage)
        return rom

    def _make_room(self, sizes: dict[str, int]) -> Planned:
        """The fullest runtime that fits with those files. Old copies go only if none does."""
        storage, runtime = self._storage, self._runtime
        old: dict[str, dict[str, int]] = {}
        if self._path in sizes and storage.exists(self._path):
            old[self._path] = {self._path: storage.ask("size_of", self._path)}
        if runtime and runtime.old_files:
            old[runtime.folder] = runtime.old_files
        try:
            return self._fitting(sizes, {}, False)
        except NoRoom as shortage:
            for losses in (each for count in (1, 2) for each in combinations(old, count)):
                freed = {path: size for each in losses for path, size in old[each].items()}
                without_runtime = bool(runtime and runtime.folder in losses)
                try:
                    self._fitting(sizes, freed, without_runtime)
                except NoRoom:
                    continue
                self._overwriting.ask(losses, shortage)
                for path in freed:
                    storage.ask("remove", path)
                return self._fitting(sizes, {}, without_runtime)
            raise

    def _fitting(self, sizes: dict[str, int], freed: dict[str, int], without_old: bool) -> Planned:
        runtime = self._runtime
        *fuller, least = (
            runtime.plans(without_old) if runtime else [Planned(Change(), None, 0, False)]
        )
        for plan in fuller:
            with suppress(NoRoom):
                self._storage.check_space(plan.change.sizes | sizes, freed)
                return plan
        self._storage.check_space(least.change.sizes | sizes, freed)
        return least

    def _check_other_bundles(self, plan: Planned) -> None:
        """A new runtime must run every bundle that the old one does."""
        if self._force or not (self._runtime and self._runtime.found.path and plan.staged_root):
            return
        for path in bundle_paths(self._storage):
            if path == self._path:
                continue
            failure = self_test_failure(self._connection, path, plan.staged_root)
            if failure and not self_test_failure(self._connection, path):
                raise RowcastError(
                    f"The board's {path} would stop working under the new runtime. {failure} "
                    f"`rowcast deploy` replaces the two together. {_UNCHANGED}"
                )
