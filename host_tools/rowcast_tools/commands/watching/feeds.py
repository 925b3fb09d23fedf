"""Where the frames come from: a board's camera, or a folder of pictures."""

from __future__ import annotations

import posixpath
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from PIL import ImageOps

from ...bundle.container import BundleFile
from ...device.connection import Connection, connect
from ...device.relay import (
    Capture,
    Relay,
    UnreadableBundle,
    bundles_on,
    describe_bundle,
    is_copy,
    read_file,
)
from ...errors import RowcastError
from ...options import Options
from ...options.declaration import flag_of
from ...pictures.files import PICTURE_SUFFIXES, encode_frame
from ...pictures.formats import Camera, parse_camera
from ...pictures.inputs import files_in
from ...pictures.settings import thermal_range
from ..running.intake import Intake
from ..running.local import RESET, RefusedFrame, run_in_emulator
from ..starter import camera_program
from ..training.photos import Photo

_SECONDS_A_PICTURE = 1.5
_FOLDER_CAMERA = "rgb888:320x240"
_PROGRAM_BYTES = 16384  # as much of the board's main.py as is searched for a bundle's name
_OWN_PROGRAM = (
    "give --main a program of your own, which calls `net = rowcast.load(...)` and then "
    "`net.run(frame)` in a loop. `rowcast new` writes one to start from"
)


class Shot(NamedTuple):
    """A frame, and what became of it."""

    capture: Capture
    camera: Camera  # of a whole frame
    bundle: BundleFile | None
    on_board: bool  # whether the board ran the network, and not the emulator
    colours: Options  # how its bytes become a picture
    note: str = ""


@dataclass
class Controls:
    """How the page steers a feed, which runs in a thread of its own."""

    wants_whole: Callable[[], bool]
    stopped: Event = field(default_factory=Event)


# It yields each frame, or a sentence on why there is none. It ends when it is stopped.
Feed = Callable[[Controls], Generator[Shot | str, None, None]]


class _Emulator:
    """Runs frames as they come through one loaded network, which may remember the earlier ones."""

    def __init__(self, bundle: BundleFile) -> None:
        self._bundle = bundle
        self._runs: Iterator[list[bytes]] | None = None

    def _frames(self) -> Iterator[bytes]:
        while True:
            if self._bundle.report.get("takes_sequences"):
                yield RESET
            yield self._frame

    def answered(self, capture: Capture) -> Capture:
        self._frame = capture.frame
        self._runs = self._runs or run_in_emulator(self._bundle, self._frames())
        try:
            return capture._replace(outputs=next(self._runs))
        except RefusedFrame as error:
            self._runs = None
            return capture._replace(refusal=str(error))


def camera_of(bundle: BundleFile) -> Camera | None:
    name = bundle.report["frames"]["camera"]
    return parse_camera(name) if name else None


def _mismatch(bundle: BundleFile, camera: Camera) -> str | None:
    """The order of bytes may differ, since a preset's own can be wrong."""
    own = camera_of(bundle)
    if (
        own
        and own.pixels.family == camera.pixels.family
        and own == replace(camera, format=own.format)
    ):
        return None
    return (
        f"{bundle.path.name} takes {own or 'no camera frames'}, and the camera sends {camera}. "
        "Deploy it with this --camera."
    )


def _colours(given: Options, bundle: BundleFile | None, camera: Camera) -> Options:
    """Unless others are given, a bundle's own settings hold, so the photos are what it sees."""
    own = Intake(bundle.report).options if bundle else Options()
    options = replace(own, **_changed(given, "yuv_range", "thermal_range"))
    if camera.pixels.family == "thermal":
        thermal_range(camera, options)
    return options


def _changed(options: Options, *names: str) -> dict[str, Any]:
    values = {name: getattr(options, name) for name in names}
    return {name: value for name, value in values.items() if value != getattr(Options(), name)}


def _framing_note(options: Options) -> str:
    """A trained model learns the frames as they come, and would fail on turned ones."""
    flags = " or ".join(map(flag_of, _changed(options, "crop", "rotate", "flip")))
    return flags and f"Photos are saved as shown. Deploy a model trained on them without {flags}."


def folder_feed(
    folder: Path, bundle: BundleFile | None, camera_name: str | None, given: Options
) -> Feed:
    """Shows the pictures in turn, for ever, as the frames that the camera would send."""
    paths = files_in(folder, PICTURE_SUFFIXES)
    if not paths:
        raise RowcastError(f"{folder} has no pictures. Give a folder of them, or a board's port.")
    camera = parse_camera(camera_name or _FOLDER_CAMERA)
    if bundle and camera_name and (problem := _mismatch(bundle, camera)):
        raise RowcastError(problem)
    intake = Intake(bundle.report) if bundle else None
    if intake:
        camera = intake.camera or Camera("rgb888", intake.shape.width, intake.shape.height)
    colours = _colours(given, bundle, camera)

    def frame_of(path: Path) -> bytes:
        if intake:
            return intake.frame_of(path)
        picture = Photo(path, 0).open(2 * max(camera.width, camera.height))
        return encode_frame(ImageOps.fit(picture, (camera.width, camera.height)), camera, colours)

    def shots(controls: Controls) -> Generator[Shot | str, None, None]:
        emulator = _Emulator(bundle) if bundle else None
        for path in cycle(paths):
            due = time.monotonic() + _SECONDS_A_PICTURE
            try:
                capture = Capture(frame_of(path), camera, 1, [], 0, None, "")
            except RowcastError as error:
                yield str(error)
            else:
                capture = emulator.answered(capture) if emulator else capture
                note = f"Showing {path.relative_to(folder)}"
                yield Shot(capture, camera, bundle, False, colours, note)
            if controls.stopped.wait(max(0, due - time.monotonic())):
                return

    return shots


@dataclass
class BoardFeed:
    """Each call connects afresh, so the board may have been unplugged, or changed, in between."""

    port: str | None
    transport: str
    bundle: BundleFile | None
    camera_name: str | None
    board: str
    program: str | None  # the user's own
    given: Options
    _described: dict[bytes, BundleFile] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # What is wrong with the request itself is refused before the board is disturbed.
        if self.bundle or self.camera_name:
            camera, _ = self._camera_and_program(self.bundle)
            if self.bundle and (problem := _mismatch(self.bundle, camera)):
                raise RowcastError(problem)

    def __call__(self, controls: Controls) -> Generator[Shot | str, None, None]:
        with connect(self.port, self.transport) as connection:
            try:
                yield from self._shots(connection, controls)
            finally:
                with suppress(RowcastError):  # An unplugged board starts main.py by itself.
                    connection.start_main()

    def _shots(self, connection: Connection, controls: Controls) -> Iterator[Shot | str]:
        bundle, path, note = self._choose_bundle(connection)
        camera, program = self._camera_and_program(bundle)
        colours = _colours(self.given, bundle, camera)
        relay = Relay(connection, camera, program)
        problem = None
        if bundle:
            problem = relay.load(path, bundle) if path else "it has no copy of it"
        if bundle and problem:
            note = f"The board cannot run {bundle.path.name}: {problem}."
            if self.bundle:
                note += " So the emulator answers, from whole frames. `rowcast deploy` installs it."
            bundle = self.bundle
        emulator = _Emulator(bundle) if bundle and problem else None
        note = f"{note} {_framing_note(colours)}".strip()

        def wants_whole() -> bool:
            return emulator is not None or controls.wants_whole()

        for capture in relay.captures(wants_whole, controls.stopped.is_set):
            if isinstance(capture, str):
                yield capture
            else:
                capture = emulator.answered(capture) if emulator else capture
                yield Shot(capture, camera, bundle, not emulator, colours, note)

    def _choose_bundle(self, connection: Connection) -> tuple[BundleFile | None, str | None, str]:
        """Returns the bundle, the path of the board's copy, and why there is none to show."""
        heads = bundles_on(connection)
        if self.bundle:
            copies = (path for path, head in heads.items() if is_copy(self.bundle, head))
            return self.bundle, next(copies, None), ""
        program = (self.program or "").encode() or read_file(
            connection, "main.py", 0, _PROGRAM_BYTES
        )
        camera = self._camera_and_program(None)[0] if self.camera_name else None
        notes = []
        # The one that the program names comes first.
        for path in sorted(
            heads, key=lambda path: posixpath.basename(path).encode() not in program
        ):
            try:
                if heads[path] not in self._described:
                    self._described[heads[path]] = describe_bundle(connection, path, heads[path])
            except UnreadableBundle as error:
                notes.append(str(error))
                continue
            bundle = self._described[heads[path]]
            if camera and (problem := _mismatch(bundle, camera)):
                notes.append(f"The board's {problem}")
            elif camera_of(bundle):
                return bundle, path, ""
        return None, None, notes[0] if notes else ""

    def _camera_and_program(self, bundle: BundleFile | None) -> tuple[Camera, str]:
        # A bundle remembers its --camera as it was typed, so a preset still names its driver.
        name = self.camera_name or (bundle and bundle.report["frames"]["settings"].get("camera"))
        if not name:
            raise RowcastError(
                "Say which camera the board has, such as --camera ov7670-rgb565:qqvga or "
                "--camera esp32-jpeg:qvga."
            )
        if self.program is not None:
            return parse_camera(name), self.program
        adapted = camera_program(name, self.board, _OWN_PROGRAM)
        return parse_camera(adapted.camera), adapted.text
