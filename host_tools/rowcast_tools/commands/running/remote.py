"""Runs a bundle on real MicroPython: the unix port, or a board."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...bundle.container import BundleFile
from ...codegen.board_package.build import runtime_files
from ...device.connection import connect
from ...device.detection import core_of, refuse_foreign
from ...device.micropython_version import QUESTION, firmware_of
from ...device.scripts import CHUNK_REQUEST, call, encoded, failure, script
from ...device.verification import bundle_on_board, frame_seconds
from ...errors import RowcastError
from .aiming import View
from .local import RESET

_CHUNK_BYTES = 768  # small, since the network may have left little RAM
_UNIX_SPARE_HEAP = 8 << 20


def run_on_unix_port(
    bundle: BundleFile, frames: list[bytes], view: View | None = None
) -> Iterator[list[bytes]]:
    """Uses the `micropython` on PATH."""
    program = shutil.which("micropython")
    if not program:
        raise RowcastError(
            "There is no `micropython` on PATH. Install MicroPython's unix port, 1.23 or later "
            "(conda-forge has it), or use --on emulator."
        )
    program = os.path.abspath(program)
    commands = [
        _loading(str(bundle.path.resolve()), view),
        *(_running(bundle, each) for each in frames),
    ]
    needed = bundle.report["ram_bytes"] + bundle.report["bundle_bytes"]
    heap = _UNIX_SPARE_HEAP + 4 * (needed + bundle.manifest["frame_bytes"])
    with tempfile.TemporaryDirectory() as folder:
        firmware = firmware_of(_execute([program, "-c", QUESTION], folder))
        refuse_foreign(bundle, core_of(firmware.architecture), "--board unix")
        files = runtime_files(firmware.architecture) | {"main.py": "\n".join(commands).encode()}
        for name, data in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(data)
        # A pipe cannot overflow, so the chunks need not wait to be asked for.
        starts = ((frame, at) for frame in frames for at in range(0, len(frame), _CHUNK_BYTES))
        chunks = b"".join(encoded(frame[at : at + _CHUNK_BYTES]) for frame, at in starts)
        printed = _execute([program, "-X", f"heapsize={heap}", "main.py"], folder, chunks)
    outputs, count = _outputs(printed), len(bundle.report["outputs"])
    for start in range(0, len(outputs), count):
        yield outputs[start : start + count]


def run_on_port(
    bundle: BundleFile, frames: list[bytes], port: str, view: View | None = None
) -> Iterator[list[bytes]]:
    """Uses the board's copy of the bundle if that is identical, or else a temporary one."""
    with connect(port) as connection, bundle_on_board(connection, bundle) as path:
        connection.execute(_loading(path, view))
        for frame in frames:
            source, seconds = _running(bundle, frame), frame_seconds(bundle)
            printed = connection.feed(source, frame, _CHUNK_BYTES, seconds=seconds)
            if frame is not RESET:
                yield _outputs(printed)


def _loading(path: str, view: View | None) -> str:
    aiming = f"\nnet.warp.set{tuple(view[2:])}" if view else ""
    return f"{script('receiver', 'runner')}net = {call('rowcast.load', path)}{aiming}"


def _running(bundle: BundleFile, frame: bytes) -> str:
    if frame is RESET:
        return "net.reset()"
    return f"run_frame(net, {len(frame)}, {_CHUNK_BYTES}, {len(bundle.report['outputs'])})"


def _outputs(printed: str) -> list[bytes]:
    return [bytes.fromhex(line[1:]) for line in printed.splitlines() if line.startswith("=")]


def _execute(command: list[str], folder: str, stdin: bytes = b"") -> str:
    try:
        process = subprocess.run(
            command, input=stdin, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise RowcastError(f"Cannot start {command[0]}: {error.strerror}. Reinstall it.") from None
    printed = process.stdout.replace(CHUNK_REQUEST, b"").decode(errors="replace")
    if process.returncode and "Traceback" in printed:
        raise failure(printed)
    if process.returncode:
        raise RowcastError(
            f"{command[0]} ended with status {process.returncode}. "
            "Check that it is MicroPython's unix port, or use --on emulator."
        )
    return printed
