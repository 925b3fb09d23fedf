"""Puts most of the runtime's modules into one file, which `rowcast.archive` imports from.

The file holds the size of a table, the table, a second one like it, and the .mpy files. The first
table has the CRC-32 of each module's full name, and the second has its offset, and then the
file's size. All are u32.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import accumulate
from zlib import crc32

from rowcast.archive import FILE

from ...targets.mpy import cross_compile
from .bytecode_source import source_of

ESP32_MODULES = ("block_reader", "code_buffer", "flash_blocks", "internal_ram")
# An import from the archive borrows about 1 KB more. So what `load` imports keeps its own file.
_OWN_FILES = (
    "__init__", "archive", "checking", "finishing", "format1", "lending", "linking",
    "machine_sequencer", "opening", "packing", "pair_sequencer", "refusals", "settling",
    "weight_checks", *ESP32_MODULES,
)  # fmt: skip
_LIKE_HOOKS = ("listening", "state", "viper_")  # `load` imports them if a bundle names them.
# A module in the archive has a stub, so that an import statement finds it. littlefs keeps so small
# a file inside its folder, but every file there slows every import. Modules that start like this
# need no stub, since only `module()` imports them.
_INNER = (
    "bookmarks", "decoding", "flash_", "history", "imported_code", "inputs", "jpeg", "lasting",
    "native", "pieces", "processor", "rows", "sections", "unthreaded", "viper_",
)  # fmt: skip
_STUB = "from .archive import run\nrun(__name__)"


@cache
def stub(architecture: str) -> bytes:
    return cross_compile(_STUB, "s", architecture)


def _key(module: str) -> bytes:
    return struct.pack("<I", crc32(f"rowcast.{module}".encode()))


def _with_hooks(names: Iterable[str]) -> set[str]:
    """Those of the modules that are hooks, and all that they import."""
    found = [name for name in names if "\nclass Hook" in source_of(name)]
    for name in found:  # The list grows as this goes through it.
        imports = re.findall(r"^from \.(\w+) import|^from \. import (.+)", source_of(name), re.M)
        named = {each for pair in imports for each in re.findall(r"\w+", " ".join(pair))}
        found += named.difference(found)
    return set(found)


def archived(
    modules: Mapping[str, bytes], used: Iterable[str], architecture: str
) -> dict[str, bytes]:
    """The name and contents of each file in the package's folder.

    `used` names the modules that bundles are expected to load. Any hooks keep their files.
    """
    own = {
        *_OWN_FILES,
        *_with_hooks(used),
        *(name for name in used if name.startswith(_LIKE_HOOKS)),
    }
    own |= {"mounting", "native"} if "code_buffer" in modules else set()
    inside = {name: data for name, data in modules.items() if name not in own}
    keys = b"".join(map(_key, inside))
    offsets = [*accumulate(map(len, inside.values()), initial=8 + 2 * len(keys))]
    tables = struct.pack(f"<I{len(keys)}s{len(offsets)}I", len(keys), keys, *offsets)
    files = {
        f"{name}.mpy": stub(architecture) if name in inside else data
        for name, data in modules.items()
        if name in own or not name.startswith(_INNER)
    }
    return files | {FILE: b"".join([tables, *inside.values()])}


def names_in(head: bytes, names: Iterable[str]) -> set[str]:
    """Which of those modules the archive that starts with these bytes holds."""
    keys = head[4 : 4 + int.from_bytes(head[:4], "little")]
    return {name for name in names if _key(name) in keys}
