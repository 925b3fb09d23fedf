"""Joins a feed of frames, a folder for photos and the page's server."""

from __future__ import annotations

import math
from pathlib import Path

from ...bundle.container import open_bundle
from ...device.user_program import read_program
from ...errors import RowcastError
from ...options import Options
from ...targets.boards import Board
from ..boards import load_board
from .album import Album
from .feeds import BoardFeed, Feed, folder_feed
from .server import Server
from .session import Session, State


class Watch:
    """A page that is being served at `url`, until `close` or the end of a `with` block."""

    def __init__(self, session: Session, server: Server) -> None:
        self._session, self._server = session, server
        self.url = server.url

    def state(self, after: int = 0, seconds: float = 60) -> State:
        """What the page shows. It first waits that long for a `version` above `after`."""
        return self._session.state(after, seconds)

    def save(self, label: str, number: int | None = None) -> Path:
        """Saves a photo of that class: the frame with that `number` in `state`, or a fresh one."""
        return self._session.save(label, number)

    def wait(self) -> None:
        """Returns when another thread closes it."""
        while not self._session.is_stopped:
            self._session.wait(0.5)  # On Windows, Ctrl-C cannot end a longer wait.

    def close(self) -> None:
        """Stops the page, and starts the board's main.py again."""
        self._server.stop()
        self._session.stop()

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def watch_camera(
    bundle: str | Path | None = None,
    port: str | Path | None = None,
    camera: str | None = None,
    photos: str | Path = "photos",
    board: str | Path | Board | None = None,
    main: str | Path | None = None,
    threshold: float | None = None,
    http_port: int = 0,
    transport: str = "mpremote",
    yuv_range: str = Options.yuv_range,
    thermal_range: str | None = None,
) -> Watch:
    """Starts to serve the page, and returns once the camera works.

    `port` may be a folder of pictures. Without `bundle`, one that is on the board answers.
    `board` gives an ESP32's camera pins, and `main` is a program to run in place of the preset's.
    """
    opened = None if bundle is None else open_bundle(bundle)
    if opened and not opened.report["frames"]["picture"]:
        raise RowcastError(f"{bundle} does not take pictures. Try it with `rowcast run`.")
    if threshold is not None and not math.isfinite(threshold):
        raise RowcastError(f"--threshold cannot be {threshold}. Give a score, such as 0.5.")
    feed: Feed
    given = Options(yuv_range=yuv_range, thermal_range=thermal_range)
    if port and Path(port).is_dir():
        if main or board:
            raise RowcastError(f"--main and --board are for a board, and {port} is a folder.")
        feed = folder_feed(Path(port), opened, camera, given)
    else:
        name = "this board" if board in (None, "auto") else load_board(board or "").name
        program = read_program(main) if main else None
        feed = BoardFeed(
            str(port) if port else None, transport, opened, camera, name, program, given
        )
    session = Session(feed, Album(Path(photos)), threshold)
    watch = Watch(session, Server(session, http_port))
    try:
        session.start()
    except BaseException:
        watch.close()
        raise
    return watch
