"""The files that make up the runtime on a board."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pkgutil import iter_modules
from typing import Any

import rowcast
from rowcast import sequencer
from rowcast.kernels import KERNELS

from ...targets.mpy import cross_compile, parse
from ..expansion import inline, tidy
from ..native.entry import sequencer_module
from ..viper.source import viper_module
from .archive import ESP32_MODULES, archived, stub
from .bytecode_source import STEPS, bytecode_module

CORE_MODULES = ("__init__",)
MACHINE_SEQUENCER = "machine_sequencer"  # It has no source of its own, since our compiler makes it.
PAIR_SEQUENCER = "pair_sequencer"  # the same for two cores
VIPER_FUNCTIONS: dict[str, Any] = {
    "start": sequencer.start,
    "advance": sequencer.advance,
    **KERNELS,
}
# Never loaded on a board: the build folds them in, or they serve CPython.
_HOST_ONLY = (
    "desktop",
    "desktop_viper",
    "jpeg_layout",
    "kernels",
    "layout",
    "network",
    "sequencer",
    "shim",
    "viper",
)
MODULES = (
    *CORE_MODULES,
    *(each.name for each in iter_modules(rowcast.__path__) if each.name not in _HOST_ONLY),
    MACHINE_SEQUENCER,
    PAIR_SEQUENCER,
    *(f"viper_{name}" for name in VIPER_FUNCTIONS),
)
# The viper kernels are too many for each to keep a file in case a bundle uses it.
BUT_KERNELS = tuple(name for name in MODULES if not name.startswith("viper_"))


def is_wide(architecture: str) -> bool:
    return architecture == "x64"


@cache
def module_source(module: str, wide: bool) -> str:
    if not module.startswith("viper_"):
        return bytecode_module(module)
    function = VIPER_FUNCTIONS[module.removeprefix("viper_")]
    return viper_module(tidy(inline(function, {"WIDE": wide})))


@cache
def compiled_module(module: str, architecture: str, source_name: str = "") -> bytes:
    name = source_name or module
    if module in (MACHINE_SEQUENCER, PAIR_SEQUENCER):
        return sequencer_module(architecture, name, 1 + (module == PAIR_SEQUENCER))
    source = module_source(module, is_wide(architecture))
    if module == STEPS[0]:
        source += _mention((*STEPS[1:], "weight_checks", MACHINE_SEQUENCER), architecture)
    return cross_compile(source, name, architecture)


def _mention(modules: Iterable[str], architecture: str) -> str:
    """Source that does nothing, but makes a board keep these modules' names from then on.

    Its table of names may have to grow for them, and above a later step that would leave a gap.
    """
    parsed = (parse(compiled_module(module, architecture)) for module in modules)
    names = sorted({name.decode() for each in parsed for name in each.names if name})
    uses = (f"_0.{name}" if name.isidentifier() else repr(name) for name in names)
    return f"\nlambda _0: [{', '.join(uses)}]\n"


def can_freeze_viper(architecture: str) -> bool:
    """MicroPython aligns frozen Thumb code to 2 bytes, and ARMv6-M's constants need 4."""
    return architecture != "armv6m"


def freezable_files(architecture: str) -> dict[str, bytes]:
    """A frozen module is found by its source's name, so here that is its whole path."""
    return {
        f"rowcast/{module}.mpy": compiled_module(module, architecture, f"rowcast/{module}.py")
        for module in MODULES
        if can_freeze_viper(architecture) or not module.startswith("viper_")
    }


def runtime_files(
    architecture: str, modules: Iterable[str] = MODULES, used: Iterable[str] | None = BUT_KERNELS
) -> dict[str, bytes]:
    """Each file's path under a folder on `sys.path`, and its contents.

    `used` names the modules that bundles are expected to load. With None, there is no archive.
    """
    foreign = ESP32_MODULES if architecture.startswith("arm") else ()
    built = {name: compiled_module(name, architecture) for name in modules if name not in foreign}
    own_files = {f"{name}.mpy": data for name, data in built.items()}
    files = own_files if used is None else archived(built, used, architecture)
    return {f"rowcast/{name}": data for name, data in files.items()}


def copyable_files(architecture: str) -> dict[str, bytes]:
    """A plain copy removes nothing, so a stub replaces any old file that would hide a module."""
    modules = runtime_files(architecture, used=None)
    return dict.fromkeys(modules, stub(architecture)) | runtime_files(architecture)
