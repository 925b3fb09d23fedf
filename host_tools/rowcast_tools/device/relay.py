"""Runs a camera's program on a board, and receives each frame that it gives to `net.run`.

Nothing is written to the board's flash. The program runs from RAM, beside on_board/relay.py.
"""

from __future__ import annotations

import json
import posixpath
import struct
import time
from binascii import a2b_base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zlib import crc32

from rowcast import layout

from ..bundle.container import BundleFile, join_sections, open_bundle
from ..codegen.board_package.bytecode_source import bytecode_module
from ..errors import RowcastError
from ..pictures.formats import Camera
from .connection import REPLY_SECONDS, WORK_SECONDS, Connection
from .romfs import MOUNT
from .scripts import BoardError, call, failure
from .verification import frame_seconds

# A line that the relay prints opens with one of these. Any other line is the program's own.
_DATA, _END = b"\x1e", b"\x1f"
_PROGRAM_ENDED, _RESTARTED = b"\x04", (b"MicroPython v", b"rst:0x")
_HEAD_BYTES = layout.HEADER_BYTES + layout.SECTIONS * layout.SECTION_BYTES
_PART_BYTES = 2048
_JPEG_LINE_BYTES = 768
_SLOWEST_LINK = 115_200 / 10 * 3 / 4  # in bytes a second, after base64
_SECONDS_A_FRAME = 0.35  # what the link may take for a frame that need not be whole
_FEWEST_COLUMNS = 30
_PATIENCE_SECONDS = 2
_NO_RUNTIME = "class Error(Exception): pass\nload = None"


class UnreadableBundle(RowcastError):
    """The board answers, but one of its bundles is damaged or too new."""


class Capture(NamedTuple):
    """One frame. If it was thinned, it is a frame of `camera`, which is `step` times smaller."""

    frame: bytes
    camera: Camera
    step: int
    outputs: list[bytes]  # each `net.raw(index)`, or none if no network ran
    seconds: float  # how long the network took
    view: Sequence[float] | None  # where the program aimed the warp
    refusal: str  # why the network did not take the frame


def bundles_on(connection: Connection) -> dict[str, bytes]:
    """The path of each bundle on the board, and its first bytes, whose checksums identify it."""
    paths = [
        posixpath.join(folder, name)
        for folder in (connection.ask("relay", "os.getcwd"), MOUNT)
        for name in sorted(connection.ask("relay", "bundles_in", folder))
    ]
    return {path: read_file(connection, path, 0, _HEAD_BYTES) for path in paths}


def is_copy(bundle: BundleFile, head: bytes) -> bool:
    with bundle.path.open("rb") as file:
        return file.read(_HEAD_BYTES) == head


def read_file(connection: Connection, path: str, offset: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        wanted = min(_PART_BYTES, size - len(data))
        data += (part := connection.ask("relay", "read_part", path, offset + len(data), wanted))
        if len(part) < wanted:
            break
    return data


def describe_bundle(connection: Connection, path: str, head: bytes) -> BundleFile:
    """Fetches what describes a board's bundle. Its weights stay behind, so do not run it."""
    damaged = UnreadableBundle(f"The board's {path} is damaged. Deploy it again.")
    if len(head) < _HEAD_BYTES or not head.startswith(layout.MAGIC):
        raise damaged
    # `deploy` leaves a copy in the current folder, which saves seconds on a slow link.
    with suppress(RowcastError, OSError):
        if is_copy(own := open_bundle(posixpath.basename(path)), head):
            return own
    sections = {}
    for index in (layout.SECTION_MANIFEST, layout.SECTION_LABELS, layout.SECTION_REPORT):
        at = layout.HEADER_BYTES + index * layout.SECTION_BYTES
        offset, size, checksum = struct.unpack_from(layout.SECTION_FORMAT, head, at)
        sections[index] = read_file(connection, path, offset, size)
        if crc32(sections[index]) != checksum:
            raise damaged
    # The format's number follows the magic bytes, and has to stay the bundle's own.
    hollow = head[: len(layout.MAGIC) + 2] + join_sections(sections)[len(layout.MAGIC) + 2 :]
    with TemporaryDirectory() as folder:
        Path(folder, "net.rcb").write_bytes(hollow)
        try:
            return replace(open_bundle(Path(folder, "net.rcb")), path=Path(path))
        except RowcastError as error:
            cause = str(error).rpartition("net.rcb: ")[2]
            raise UnreadableBundle(f"Cannot read the board's {path}: {cause}") from None


def step_for(camera: Camera, bytes_a_second: float) -> int:
    """The least thinning with which the link carries a frame quickly. JPEG cannot be thinned."""
    # Colours that alternate along a row survive only an odd step.
    steps = range(1, camera.width, 2 if camera.pixels.family in ("yuv", "bayer") else 1)
    usable = [s for s in steps if camera.width // s >= _FEWEST_COLUMNS and camera.height // s > 1]
    if camera.is_jpeg or not usable:
        return 1
    room = bytes_a_second * _SECONDS_A_FRAME
    return next((step for step in usable if camera.shape.size <= room * step**2), usable[-1])


class Relay:
    def __init__(self, connection: Connection, camera: Camera, program: str) -> None:
        self._connection, self._camera, self._program = connection, camera, program
        self._silence = float(WORK_SECONDS)
        self._rate = _SLOWEST_LINK
        connection.reset()
        self._has_runtime = connection.ask("relay", "has_runtime")
        if not self._has_runtime:
            connection.execute(call("pretend", "rowcast", _NO_RUNTIME))
        if not self._has_runtime and "rowcast.sources" in program:
            source = bytecode_module("sources").replace("from . import", "from rowcast import")
            connection.execute(call("pretend", "rowcast.sources", source))
        size, pixel = camera.shape.size, camera.pixels.size
        # An Arducam reports a wild length after a failed capture, so a JPEG has a limit.
        jpeg = 0, _JPEG_LINE_BYTES, 1, camera.width * camera.height * 2 + 4096
        raw = size, camera.width * pixel, pixel, size
        connection.execute(f"relay = {call('Relay', *(jpeg if camera.is_jpeg else raw))}")

    def load(self, path: str, bundle: BundleFile) -> str | None:
        """Makes the board run its bundle on each frame. Returns why it cannot, if it cannot."""
        if not self._has_runtime:
            return "it has no runtime, which `rowcast flash` installs"
        self._silence = frame_seconds(bundle)
        resets = bundle.report.get("takes_sequences", False)
        opening = call("relay.open", path, len(bundle.report["outputs"]), resets)
        problem: str | None = self._connection.evaluate(opening, self._silence)
        return problem

    def captures(
        self, wants_whole: Callable[[], bool], is_stopped: Callable[[], bool]
    ) -> Iterator[Capture | str]:
        """Yields each frame, or a sentence on why there is none. The board waits meanwhile."""

        def next_step() -> int:
            return 1 if wants_whole() else step_for(self._camera, self._rate)

        step, parts, is_first = next_step(), list[bytes](), True
        self._connection.begin(call("relay.start", self._program, step))
        asked = heard = time.monotonic()
        remarks = 0  # the program's own lines since the latest frame
        for line in self._lines(is_stopped):
            if _DATA in line:
                parts.append(line.partition(_DATA)[2])
            elif _END in line:
                # The first frame's time includes sending the program and opening the camera.
                seconds = None if is_first else time.monotonic() - asked
                yield self._capture(parts, line.partition(_END)[2], step, seconds)
                step, parts, is_first = next_step(), [], False
                self._connection.tell(bytes([ord("0") + step]))
                asked = time.monotonic()
            else:
                # The first line is usually the answer for the frame before, however late it is.
                remarks += 1
                waited = time.monotonic() - heard if remarks > 1 else 0
                if waited > (self._silence if is_first else 2 * REPLY_SECONDS):
                    raise RowcastError("The board's program gives no frames to `net.run`.")
                if waited > _PATIENCE_SECONDS and line.strip():
                    yield f"No frame has come. The board says: {line.decode(errors='replace')}"
                continue
            heard, remarks = time.monotonic(), 0

    def _lines(self, is_stopped: Callable[[], bool]) -> Iterator[bytes]:
        pending, heard = b"", time.monotonic()
        while not is_stopped():
            data = self._connection.listen()
            pending += data
            if pending.count(_PROGRAM_ENDED) > 1:
                raise _ending(pending.split(_PROGRAM_ENDED)[1].decode(errors="replace"))
            # A traceback lies between two marks, and is kept until it is whole.
            while (end := pending.find(b"\n")) >= 0 and _PROGRAM_ENDED not in pending[:end]:
                line, pending = pending[:end].rstrip(b"\r"), pending[end + 1 :]
                if line.startswith(_RESTARTED):
                    raise RowcastError("The board restarted. Check its power supply.")
                yield line
            if data:
                heard = time.monotonic()
            elif time.monotonic() > heard + self._silence:
                raise RowcastError("The board has gone silent. Check the camera's wiring.")

    def _capture(
        self, lines: list[bytes], ending: bytes, step: int, seconds: float | None
    ) -> Capture | str:
        try:
            data = b"".join(map(a2b_base64, lines))
            taken, sizes, checksum, spent, busy, view, refusal = json.loads(ending)
            is_intact = crc32(data) == checksum and sum(sizes) == len(data)
        except (ValueError, TypeError):
            is_intact = False
        if not is_intact:
            return "A frame was damaged on its way from the board. Check the cable."
        if seconds:
            self._rate = (self._rate * len(data) / max(seconds - busy / 1e6, 1e-3)) ** 0.5 or 1
        frame, *outputs = (data[start:stop] for start, stop in pairwise([0, *accumulate(sizes)]))
        camera = self._camera
        if not camera.is_jpeg and taken != camera.shape.size:
            return (
                f"The camera sent {taken:,} bytes, and a frame of {camera} has "
                f"{camera.shape.size:,}. Give --camera the camera's own format and size."
            )
        if step > 1:
            frame, camera = _thinned(frame, camera, step)
        return Capture(frame, camera, step, outputs, spent / 1e6, view, refusal)


def _thinned(data: bytes, whole: Camera, step: int) -> tuple[bytes, Camera]:
    columns, size = whole.width // step, whole.pixels.size
    width = columns - columns % 2 if whole.pixels.family == "yuv" else columns
    rows = [data[at : at + width * size] for at in range(0, len(data), columns * size)]
    return b"".join(rows), Camera(whole.format, width, len(rows))


def _ending(traceback: str) -> BoardError:
    """Why the camera's program stopped."""
    cause = traceback.strip().rpartition("\n")[2]
    if cause.startswith("Error: "):
        return failure(traceback)
    if cause.startswith("ImportError"):
        remedy = "Check that --camera names the right driver, and that the board has that driver."
    elif cause.startswith("MemoryError"):
        remedy = "Give --camera a smaller size."
    else:
        remedy = (
            "Check the camera's wiring. For other pins, give --board, or your own program as "
            "--main. `rowcast new` writes one to start from."
        )
    return BoardError(
        f"The camera's program {f'failed with {cause}' if cause else 'ended'}. {remedy}"
    )
