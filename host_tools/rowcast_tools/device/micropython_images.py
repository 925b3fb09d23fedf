"""Installs a MicroPython image that the user downloaded, by the vendor's usual route."""

from __future__ import annotations

import os
import string
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from glob import glob
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from ..errors import RowcastError
from ..files import read_start
from .connection import BoardSummary, connect
from .install import Confirm
from .ports import device_of, resolve_port

Found = TypeVar("Found")

RESTART_SECONDS = 30
# Where Linux, macOS and Windows put a USB drive.
DRIVE_PATTERNS = (
    *("/media/*", "/media/*/*", "/run/media/*/*", "/mnt/*", "/Volumes/*"),
    *(f"{letter}:/" for letter in string.ascii_uppercase[2:]),
)
_UF2_MAGIC, _UF2_BLOCK_BYTES, _UF2_INFO = b"UF2\nWQ]\x9e", 512, "INFO_UF2.TXT"
# An Espressif image starts at one of these, whichever puts its partition table in its place.
_ESP_STARTS, _ESP_TABLE_AT, _ESP_TABLE_MAGIC = (0, 0x1000, 0x2000), 0x8000, b"\xaa\x50"
_MAX_IMAGE_BYTES = 64 << 20


def install_micropython(
    image: str | Path,
    confirm: Confirm,
    port: str | None = None,
    drive: str | Path | None = None,
    erase: bool = False,
    transport: str = "mpremote",
) -> BoardSummary:
    """Copies a .uf2 to the boot drive, or gives an ESP32 .bin to esptool; waits for the REPL.

    `erase` wipes an ESP32's whole flash first, files included.
    """
    image = Path(image)
    data = read_start(image, _MAX_IMAGE_BYTES, "Get an image from micropython.org/download.")
    if len(data) > _MAX_IMAGE_BYTES:
        raise RowcastError(f"{image} is too large to be firmware. Check the file's name.")
    if data.startswith(_UF2_MAGIC):
        if len(data) % _UF2_BLOCK_BYTES:
            raise RowcastError(f"{image} is cut short. Download it again.")
        if erase:
            raise RowcastError("A UF2 bootloader cannot erase the flash. Leave --erase out.")
        _agree(confirm, image, erase)
        _copy_uf2(data, Path(drive) if drive else _boot_drive(port, transport))
    else:
        start = _esp_start(image, data)
        if not find_spec("esptool"):
            raise RowcastError("An ESP32 image needs esptool. Run `pip install 'rowcast[esp]'`.")
        device = device_of(resolve_port(port))
        _agree(confirm, image, erase)
        _run_esptool(image, start, device, erase)
    return _wait_for(lambda: _greeting(port, transport))


def _agree(confirm: Confirm, image: Path, erase: bool) -> None:
    files = " Every file on the board will be erased." if erase else ""
    if not confirm(
        f"Replace the board's firmware with {image.name}? A stock image has no camera driver, "
        f"so one that is built into the present firmware will be gone.{files}"
    ):
        raise RowcastError("The firmware was left as it is. Add --yes to replace it.")


def _wait_for(attempt: Callable[[], Found]) -> Found:
    deadline = time.monotonic() + RESTART_SECONDS
    while time.monotonic() < deadline:
        with suppress(RowcastError):
            return attempt()
        time.sleep(0.25)
    return attempt()


def _greeting(port: str | None, transport: str) -> BoardSummary:
    try:
        with connect(port, transport) as connection:
            return connection.summary
    except RowcastError as error:
        raise RowcastError(
            "The image was written, but MicroPython did not start. Check that the image is for "
            f"this board, reset the board, and run `rowcast flash`. {error}"
        ) from None


def _boot_drives() -> list[Path]:
    folders = (folder for pattern in DRIVE_PATTERNS for folder in glob(pattern))
    return [Path(folder) for folder in folders if os.path.isfile(Path(folder, _UF2_INFO))]


def _only_boot_drive() -> Path:
    drives = _boot_drives()
    if len(drives) > 1:
        names = ", ".join(map(str, drives))
        raise RowcastError(f"There are several boot drives: {names}. Pick one with --drive.")
    if not drives:
        raise RowcastError(
            "No UF2 boot drive was found. Hold BOOTSEL while you plug the board in (or press reset "
            "twice), and try again. If it is mounted somewhere unusual, name it with --drive."
        )
    return drives[0]


def _boot_drive(port: str | None, transport: str) -> Path:
    if _boot_drives():
        return _only_boot_drive()
    asked = False
    # A board that enters its bootloader stops answering, so an error is expected.
    with suppress(RowcastError), connect(port, transport) as connection:
        asked = True
        connection.execute("import machine\nmachine.bootloader()", seconds=1)
    return _wait_for(_only_boot_drive) if asked else _only_boot_drive()


def _copy_uf2(data: bytes, drive: Path) -> None:
    if not os.path.isfile(drive / _UF2_INFO):
        raise RowcastError(f"{drive} is no UF2 boot drive: it has no {_UF2_INFO}. Check --drive.")
    try:
        with open(drive / "firmware.uf2", "wb", buffering=0) as file:
            file.write(data)
            os.fsync(file.fileno())
    except OSError as error:
        # The board restarts as the last block lands, and takes the drive with it.
        if os.path.isfile(drive / _UF2_INFO):
            raise RowcastError(
                f"Cannot write to {drive}: {error.strerror}. Mount it writable, and try again."
            ) from None


def _esp_start(image: Path, data: bytes) -> int:
    for start in _ESP_STARTS:
        if data.startswith(_ESP_TABLE_MAGIC, _ESP_TABLE_AT - start):
            return start
    raise RowcastError(
        f"{image} is neither a .uf2 file nor a whole ESP32 .bin image. Download one of those, or "
        "install this file as its board's page says (dfu-util, for a .dfu) and run `rowcast flash`."
    )


def _run_esptool(image: Path, start: int, device: str, erase: bool) -> None:
    command = [sys.executable, "-m", "esptool", f"--port={device}", "write-flash"]
    command += [*(["--erase-all"] if erase else []), hex(start), str(image.absolute())]
    process = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if process.returncode:
        ending = "\n".join(process.stdout.strip().splitlines()[-4:])
        raise RowcastError(
            f"esptool failed:\n{ending}\nHold BOOT (or tie GPIO0 to ground) while you reset the "
            "board, and try again."
        )
