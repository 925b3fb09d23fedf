"""What a board can say of itself."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def machine_module() -> "Any":
    """None on a PC, where reading a register would be a fault."""
    if sys.platform in ("linux", "darwin", "win32"):
        return None
    try:
        return __import__("machine")
    except ImportError:
        return None


def register(address: int) -> int:
    machine = machine_module()
    return int(machine.mem32[address]) if hasattr(machine, "mem32") else 0


def clock_hertz() -> int:
    machine = machine_module()
    hertz = machine.freq() if hasattr(machine, "freq") else 0
    return int(hertz[0] if isinstance(hertz, tuple) else hertz)


def system_pools() -> "list[list[tuple[int, int, int, int]]] | None":
    """An ESP32's regions of data RAM, executable RAM and PSRAM: size, free and largest block."""
    if sys.platform != "esp32":
        return None
    esp32, psram = __import__("esp32"), 1 << 10
    return [esp32.idf_heap_info(kind) for kind in (esp32.HEAP_DATA, esp32.HEAP_EXEC, psram)]


def description() -> str:
    return str(getattr(sys.implementation, "_machine", sys.platform))


def cores() -> int:
    """Only on this port does a thread get a core of its own."""
    return 2 if sys.platform == "rp2" else 1
