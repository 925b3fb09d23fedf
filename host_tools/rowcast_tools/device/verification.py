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


class SelfTestError(RowcastError):
    """The board computed something else than the compiler did."""


class Verified(BoardSummary):
    passed: bool
    path: str | None  # None if the test ran on a temporary copy


def refusal(name: str, failure: str) -> RowcastError:
    """A bundle that could not be loaded has not failed its self-test: other kernels are no cure."""
    if "out of memory" in failure or "out of executable RAM" in failure:
        return RowcastError(f"{name} does not fit in the board's RAM. {failure}")
    return SelfTestError(f"{name} failed its self-test. {failure}")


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
    connection.reset()  # the network gets the heap that a program would
    steps = [f"import sys\n{call('sys.path.insert', 0, runtime_root)}"] if runtime_root else []
    steps.append("from rowcast.selftest import check")
    if isinstance(place, Extent):
        rom = "memoryview(__import__('vfs').rom_ioctl(2, 0))"
        steps.append(f"check({rom}[{place.offset}:{place.offset + place.size}])")
    else:
        steps.append(call("check", place))
    try:
        connection.execute("\n".join(steps), seconds)
        failure = None
    except BoardError as error:
        failure = str(error)
    except RowcastError as error:
        raise RowcastError(
            f"{error} It was running a self-test, and nothing was replaced. "
            "If it stops there again, compile with --kernels viper."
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
