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


def description() -> str:
    return str(getattr(sys.implementation, "_machine", sys.platform))
