"""Runs bundles' self-tests on a board."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..bundle.container import BundleFile, open_bundle
from ..errors import RowcastError
from .connection import WORK_SECONDS, BoardSummary, Connection, connect
from .detection import core_at, refuse_foreign
from .romfs import MOUNT, Extent
from .runtime_update import require_runtime
from .scripts import BoardError, call
from .storage import Storage

_SLOWEST_MACS_PER_SECOND = 50_000
_UNKNOWN_BUNDLE_SECONDS = 600


# A failure opens with one of these, unless the bundle ran and was wrong.
_NOT_LOADED, _STOPPED = "It could not be loaded.", "It crashed or hung the board."
_FOREIGN_CODE = ("for another CPU", "cannot load native code", "cannot load the machine code")


class KernelsError(RowcastError):
    """Other kernels may work where these did not. `finding` says what these did."""

    finding = ""


class Verified(BoardSummary):
    passed: bool
    path: str | None  # None if the test ran on a temporary copy


def refusal(name: str, failure: str) -> RowcastError:
    """Other kernels are no cure for a lack of RAM, or for most other reasons not to load."""
    if "out of memory" in failure or "out of executable RAM" in failure:
        return RowcastError(f"{name} does not fit in the board's RAM. {failure}")
    if failure.startswith(_NOT_LOADED):
        finding, details = "could not be loaded", failure.removeprefix(_NOT_LOADED)
        if not any(each in failure for each in _FOREIGN_CODE):
            return RowcastError(f"{name} {finding}.{details}")
    elif failure.startswith(_STOPPED):
        finding, details = "crashed or hung in its self-test", failure.removeprefix(_STOPPED)
    else:
        finding, details = "failed its self-test", f" {failure}"
    error = KernelsError(f"{name} {finding}.{details}")
    error.finding = finding
    return error


def frame_seconds(bundle: BundleFile) -> float:
    """How long to wait for one frame."""
    return float(WORK_SECONDS + bundle.report["macs_executed"] / _SLOWEST_MACS_PER_SECOND)


def self_test_failure(
    connection: Connection,
    place: str | Extent,
    runtime_root: str | None = None,
    seconds: float = _UNKNOWN_BUNDLE_SECONDS,
) -> str | None:
    """Returns why the bundle at a path, or in ROMFS, fails its self-test, or None if it passes.

    `runtime_root` is a folder with a runtime to try in place of the installed one.
    """
    source = ascii(place)
    if isinstance(place, Extent):
        rom = "memoryview(__import__('vfs').rom_ioctl(2, 0))"
        source = f"{rom}[{place.offset}:{place.offset + place.size}]"
    steps = [f"import sys\n{call('sys.path.insert', 0, runtime_root)}"] if runtime_root else []

    def attempt(module: str, function: str) -> str | None:
        connection.reset()  # the network gets the heap that a program would
        lines = [*steps, f"from {module} import {function}", f"{function}({source})"]
        try:
            connection.execute("\n".join(lines), seconds)
        except BoardError as error:
            return str(error)
        return None

    try:
        failure = attempt("rowcast.selftest", "check")
        if failure and (unloaded := attempt("rowcast", "load")):
            failure = f"{_NOT_LOADED} {unloaded}"
    except RowcastError as error:
        remedy = "If it stops there again, compile with --kernels viper."
        if connection.recover():
            return f"{_STOPPED} {remedy}"
        if connection.firmware.architecture == "xtensawin":
            remedy += ' On an S3, first try a profile whose core is "xtensa-esp32".'
        raise RowcastError(
            f"{error} It was running a self-test, and nothing was replaced. {remedy}"
        ) from None
    connection.reset()
    return failure


@contextmanager
def bundle_on_board(connection: Connection, bundle: BundleFile) -> Iterator[str]:
    """Yields the path of the board's copy if that is identical, or else of a temporary one.

    The board is ready to run it, and has just been reset.
    """
    refuse_foreign(bundle, core_at(connection))
    storage, data = Storage(connection), bundle.path.read_bytes()
    require_runtime(storage, bundle)
    for folder in (MOUNT, storage.home):
        path = posixpath.join(folder, bundle.path.name)
        if storage.holds(path, data):
            connection.reset()
            yield path
            return
    with storage.temporary(data) as path:
        connection.reset()
        yield path


def verify_bundle(
    bundle: str | Path, port: str | None = None, transport: str = "mpremote"
) -> Verified:
    """Raises `RowcastError` unless the board computes the bundle's self-test exactly."""
    opened = open_bundle(bundle)
    with connect(port, transport) as connection, bundle_on_board(connection, opened) as path:
        if failure := self_test_failure(connection, path, seconds=frame_seconds(opened)):
            raise refusal(opened.path.name, failure)
        pushed = posixpath.basename(path) == opened.path.name
        return {**connection.summary, "passed": True, "path": path if pushed else None}
