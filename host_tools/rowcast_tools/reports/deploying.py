"""What a command changed on a board."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..device.install import Flashed, Pushed


def flashed_lines(outcome: Flashed) -> Iterator[str]:
    yield (
        f"The runtime {'is now' if outcome['sent_bytes'] else 'was already'} in {outcome['path']} "
        f"on {outcome['port']}: {outcome['runtime_bytes']:,} bytes, for MicroPython "
        f"{outcome['micropython']} on {outcome['architecture']}."
    )
    yield from _room_lines(outcome)


def _room_lines(outcome: Flashed | Pushed) -> Iterator[str]:
    if outcome["overwritten"]:
        yield f"The old {' and '.join(outcome['overwritten'])} went first, to make room."
    if outcome["reduced_runtime"]:
        yield (
            "Flash is short, so some optional modules were left out. The bundles on the board have "
            "theirs. Copy any other with `rowcast push`, which adds what it needs."
        )


def pushed_lines(outcome: Pushed) -> Iterator[str]:
    tested = ", and it passed its self-test" if outcome["self_tested"] else ""
    yield (
        f"{outcome['path']} {'is now' if outcome['sent_bytes'] else 'was already'} "
        f"on {outcome['port']}: {outcome['bundle_name']}, version {outcome['version']}, "
        f"{outcome['bundle_bytes']:,} bytes{tested}."
    )
    yield from _room_lines(outcome)
    if outcome["weights_in_ram"]:
        yield (
            "The board has no writable ROMFS, so the weights will be read into RAM. "
            "Compile with --weights file to leave them in flash."
        )
    if outcome["hidden_copy"]:
        yield (f"The older {outcome['hidden_copy']} is still there, but this copy comes first.")
    if not outcome["has_runtime"]:
        yield ("The board has no runtime yet. Install it with `rowcast flash`.")
    yield (f"Load it with: net = rowcast.load({outcome['name']!r})")
