"""Asks a board what it is, and whether it can run a bundle's machine code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rowcast.processor import chip_of

from ..bundle.container import BundleFile
from ..errors import RowcastError
from ..targets.boards import Board
from ..targets.cores import CORES
from .connection import Connection, connect
from .romfs import Romfs
from .storage import Storage

# Arm's System Control Block: the part's number, and which instructions it has.
_CPUID, _ISAR3 = 0xE000ED00, 0xE000ED6C
_PARTS = {0xC24: "cortex-m4", 0xC27: "cortex-m7"}
_FIRST_ARMV8M_MAINLINE, _FULL_SIMD = 0xD21, 3
# Each of these architectures also runs the code of those before it.
_THUMB = ("armv6m", "armv7m", "armv7em")
_UNKNOWN_CLOCK_MHZ = 100
# A ROMFS of this size is preferred for weights, even if the filesystem is larger.
_PREFERRED_ROM_BYTES = 512 << 10
# What an ESP32's Wi-Fi driver and network stack take from the system. This is an estimate.
_WIFI_BYTES = 56 << 10
_HEAP_OVERHEAD = 0.03  # The collector keeps its own tables in each block that the heap takes.

Region = Sequence[int]  # its size, its free bytes and its largest free block


def detect_board(port: str | None = None, transport: str = "mpremote") -> Board:
    """A profile of the board at `port`, with the heap and the flash that are free now."""
    with connect(port, transport) as connection:
        return board_at(connection)


def board_at(connection: Connection, whole_flash: bool = False) -> Board:
    """`whole_flash` counts all the flash, so that the profile does not change with the files."""
    connection.reset()
    heap = connection.free_heap()
    storage = Storage(connection)
    files, rom = storage.space(), Romfs(storage).space()
    mapped = rom.total > 0 and rom.total >= min(files.total, _PREFERRED_ROM_BYTES)
    flash = rom if mapped else files
    board = Board(
        name=connection.ask("probe", "description"),
        core=core_at(connection),
        clock_mhz=round(connection.ask("probe", "clock_hertz") / 1e6) or _UNKNOWN_CLOCK_MHZ,
        heap_bytes=heap // 1024 * 1024,
        flash_bytes=flash.total if whole_flash else flash.free,
        weights="mapped" if mapped else "file",
        cores=connection.ask("probe", "cores"),
    )
    pools = connection.ask("probe", "system_pools")
    return with_pools(board, *pools) if pools else board


def with_pools(
    board: Board, data: Sequence[Region], executable: Sequence[Region], psram: Sequence[Region]
) -> Board:
    """An ESP32's `gc.mem_free()` counts the system's largest block, which Wi-Fi needs part of."""
    largest = max(region[2] for region in data)
    own = max(0, board.heap_bytes - largest)
    spare = sum(region[1] for region in data) - _WIFI_BYTES
    growth = int(max(0, min(largest, spare)) * (1 - _HEAP_OVERHEAD))
    return replace(
        board,
        heap_bytes=(own + growth) // 1024 * 1024,
        largest_block_bytes=max(own, growth) // 1024 * 1024,
        executable_bytes=max((region[2] for region in executable), default=0) // 1024 * 1024,
        weights="file" if psram else board.weights,
        psram_bytes=sum(region[0] for region in psram),
    )


def core_at(connection: Connection) -> str:
    architecture = connection.firmware.architecture
    if architecture == "xtensawin":
        named = f"xtensa-{chip_of(connection.ask('probe', 'description'))}"
        return named if named in CORES else "xtensa"
    if not architecture.startswith("armv7em"):
        return core_of(architecture)
    return core_of(
        architecture, *(connection.ask("probe", "register", r) for r in (_CPUID, _ISAR3))
    )


def core_of(architecture: str, cpuid: int = 0, isar3: int = 0) -> str:
    """A Cortex-M3 reports armv7em too, so only the registers show whether DSP code can run."""
    if architecture.startswith("armv7em"):
        part = cpuid >> 4 & 0xFFF
        if part >= _FIRST_ARMV8M_MAINLINE and isar3 >> 4 & 15 >= _FULL_SIMD:
            return "cortex-m33"
        return _PARTS.get(part, "cortex-m3")
    return next(name for name, core in CORES.items() if core.architecture == architecture)


def refuse_foreign(bundle: BundleFile, core: str, remedy: str = "--board auto") -> None:
    """Raises unless the bundle is viper, or native for a CPU whose code that core runs."""
    native = bundle.manifest.get("native")
    if not native:
        return
    needed, offered = CORES[native["core"]].architecture, CORES[core].architecture
    runnable = _THUMB[: _THUMB.index(offered) + 1] if offered in _THUMB else (offered,)
    chips = CORES[native["core"]].chips
    if needed not in runnable or (chips and core.removeprefix("xtensa-") not in chips):
        raise RowcastError(
            f"{bundle.path.name} holds machine code for {native['core']}, which this {core} "
            f"cannot run. Compile it with {remedy}, or with --kernels viper."
        )
