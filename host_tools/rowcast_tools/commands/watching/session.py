"""What the page sees and does. One thread takes frames, while the server's threads ask for them."""

from __future__ import annotations

import io
import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Condition, Lock, Thread
from typing import TypedDict

from ...errors import RowcastError
from ...pictures.formats import THERMAL_TYPES, formats_like
from .album import Album
from .drawing import Artist, Drawing, jpeg_in, scene_in
from .feeds import Controls, Feed, Shot, camera_of

_RETRY_SECONDS = 1
_SAVE_SECONDS = 300  # A whole VGA frame takes over a minute at 115,200 baud.
_TROUBLE_SECONDS = 10  # how long a save waits for a camera that is failing
_FRAMES_AVERAGED, _MOST_FRAMES_A_SECOND = 8, 30
_FRAMES_KEPT = 64  # of those that were shown, since a key press arrives a little later


class Live(TypedDict):
    """The latest frame."""

    number: int
    drawing: Drawing
    camera: str
    step: int  # only every `step`th pixel of every `step`th row was sent
    frames_per_second: float | None
    bundle: str | None
    network_ms: float | None  # by the board's clock; None if the emulator ran it
    orders: list[str]  # the orders of bytes that the frame might have
    order: str
    deploy_with: str | None  # the --camera for that order, if it is not the one in use
    note: str


class ClassCount(TypedDict):
    name: str
    count: int


class State(TypedDict):
    version: int  # it rises with each change
    live: Live | None
    problem: str
    is_connected: bool
    whole_frames: bool
    folder: str
    classes: list[ClassCount]
    can_take_back: bool


class Session:
    def __init__(self, feed: Feed, album: Album, threshold: float | None) -> None:
        self._feed, self._album, self._artist = feed, album, Artist(threshold)
        self._changed = Condition()  # It guards the album, and all the fields below.
        self._version = self._frames = 0
        self._shot: Shot | None = None
        self._kept: dict[int, Shot] = {}  # by number
        self._saved: list[int] = []  # the numbers of the frames that became photos
        self._needs_whole = False
        self._times: deque[float] = deque(maxlen=_FRAMES_AVERAGED)
        self._problem, self._is_connected, self._whole_frames = "", False, False
        self._order: str | None = None
        self._failure: Exception | None = None
        self._drawing_lock = Lock()
        self._drawn: tuple[tuple[int, str], Drawing] | None = None
        self._controls = Controls(lambda: self._whole_frames or self._needs_whole)
        self._thread = Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        """Returns once the feed works. Only a failure before then is final."""
        self._thread.start()
        while not self._version:
            self.wait(0.05)

    def wait(self, seconds: float) -> None:
        """Raises whatever has ended the session."""
        self._thread.join(seconds)
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self._controls.stopped.set()
        with self._changed:
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join()

    @property
    def is_stopped(self) -> bool:
        return self._controls.stopped.is_set()

    def _follow(self) -> None:
        due = 0.0
        while not self.is_stopped:
            try:
                with closing(self._feed(self._controls)) as events:
                    for event in events:
                        self._record(event, True)
                        self._controls.stopped.wait(max(0, due - time.monotonic()))
                        due = time.monotonic() + 1 / _MOST_FRAMES_A_SECOND
            except Exception as error:
                if not (self._version and isinstance(error, RowcastError)):
                    self._failure = error
                    return
                self._record(str(error), False)
                self._controls.stopped.wait(_RETRY_SECONDS)

    def _record(self, event: Shot | str, is_connected: bool) -> None:
        with self._changed:
            self._is_connected = is_connected
            if isinstance(event, str):
                self._problem = event
                self._times.clear()
            else:
                self._shot, self._frames = event, self._frames + 1
                self._problem = event.capture.refusal
                self._times.append(time.monotonic())
                if self._needs_whole and event.capture.step == 1:
                    # The board asks what to send next before the waiting save can wake.
                    self._needs_whole = False
                    self._keep_latest()
            self._announce()

    def _keep_latest(self) -> None:
        if self._shot and self._shot.capture.step == 1:
            self._kept[self._frames] = self._shot
        if len(self._kept) > _FRAMES_KEPT:
            del self._kept[min(self._kept)]

    def _announce(self) -> None:
        self._version += 1
        self._changed.notify_all()

    def _order_of(self, shot: Shot) -> str:
        in_use = ((shot.bundle and camera_of(shot.bundle)) or shot.camera).format
        return self._order if self._order and self._order in _orders_of(shot) else in_use

    def state(self, after: int = 0, seconds: float = 0) -> State:
        """Waits that long for a version later than `after`. A frame is drawn only if asked for."""
        with self._changed:
            self._changed.wait_for(lambda: self._version > after or self.is_stopped, seconds)
            if not after:
                self._album.recount()
            self._keep_latest()
            shot, number, times = self._shot, self._frames, list(self._times)
            counts = self._album.counts.items()
            state = State(
                version=self._version,
                live=None,
                problem=self._problem,
                is_connected=self._is_connected,
                whole_frames=self._whole_frames,
                folder=str(self._album.folder),
                classes=[{"name": name, "count": count} for name, count in counts],
                can_take_back=self._album.latest is not None,
            )
        try:
            state["live"] = self._live(shot, number, times) if shot else None
        except RowcastError as error:
            state["problem"] = state["problem"] or str(error)
        return state

    def _live(self, shot: Shot, number: int, times: list[float]) -> Live:
        order, capture = self._order_of(shot), shot.capture
        with self._drawing_lock:
            if not self._drawn or self._drawn[0] != (number, order):
                self._drawn = (number, order), self._artist.draw(shot, order)
            drawing = self._drawn[1]
        in_use = (shot.bundle and camera_of(shot.bundle)) or shot.camera
        span = times[-1] - times[0] if times else 0
        return Live(
            number=number,
            drawing=drawing,
            camera=str(in_use),
            step=capture.step,
            frames_per_second=(len(times) - 1) / span if span else None,
            bundle=shot.bundle.path.name if shot.bundle else None,
            network_ms=1000 * capture.seconds if shot.on_board and capture.outputs else None,
            orders=_orders_of(shot),
            order=order,
            deploy_with=None if order == in_use.format else str(replace(in_use, format=order)),
            note=shot.note,
        )

    def set_order(self, order: str) -> None:
        with self._changed:
            orders = _orders_of(self._shot) if self._shot else []
            if order not in orders:
                raise RowcastError(f"These frames have no such order. Choose from {orders}.")
            self._order = order
            self._announce()

    def set_whole_frames(self, wanted: bool) -> None:
        with self._changed:
            self._whole_frames = wanted
            self._announce()

    def add_class(self, name: str) -> str:
        with self._changed:
            self._announce()
            return self._album.add_class(name)

    def save(self, name: str, number: int | None = None) -> Path:
        """Saves the whole frame of that number, as `state` gave it, or else the latest or next."""
        asked = time.monotonic()
        with self._changed:
            name = self._album.add_class(name) if name not in self._album.counts else name
            number = self._unsaved_frame() if number is None else number
            if number in self._saved:
                raise RowcastError("That frame is saved already. Wait for the next, or undo.")
            if not (shot := self._kept.get(number)):
                raise RowcastError("Nothing was saved, since that frame has gone. Try again.")
            scene, file = scene_in(shot, self._order_of(shot)), io.BytesIO()
            if shot.camera.is_jpeg:
                path = self._album.save(name, jpeg_in(shot), ".jpg", asked)
            else:
                scene.save(file, "PNG")
                path = self._album.save(name, file.getvalue(), ".png", asked)
            self._saved.append(number)
            self._announce()
            return path

    def _unsaved_frame(self) -> int:
        """Asks the board for a whole frame, unless the latest will do."""
        self._keep_latest()
        first = self._frames + (not self._times)  # After trouble, the latest is stale.

        def unsaved() -> int:
            found = [each for each in self._kept if each >= first and each not in self._saved]
            self._needs_whole = not found
            return min(found, default=0)

        seconds = _SAVE_SECONDS if self._times else _TROUBLE_SECONDS
        self._changed.wait_for(
            lambda: unsaved() or self.is_stopped or not self._is_connected, seconds
        )
        number, self._needs_whole = unsaved(), False
        if not number:
            raise RowcastError("Nothing was saved, since no frame came.")
        return number

    def take_back(self) -> Path:
        with self._changed:
            self._announce()
            del self._saved[-1:]
            return self._album.take_back()


def _orders_of(shot: Shot) -> list[str]:
    """Thermal formats differ in more than their order, and a model's own input has only one."""
    is_fixed = shot.camera.format in THERMAL_TYPES or (shot.bundle and not camera_of(shot.bundle))
    return [shot.camera.format] if is_fixed else formats_like(shot.camera.format)
