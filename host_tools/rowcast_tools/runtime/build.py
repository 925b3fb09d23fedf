"""The files that make up the runtime on a board."""

from __future__ import annotations

from functools import cache

from rowcast import sequencer
from rowcast.kernels import KERNELS

from ..expansion import inline, tidy
from .bytecode_source import bytecode_module
from .mpy import cross_compile
from .viper_source import viper_module

# Every network loads these.
CORE_MODULES = ("__init__", "bundle", "engine", "network")
VIPER_FUNCTIONS = {"start": sequencer.start, "advance": sequencer.advance, **KERNELS}
MODULES = (*CORE_MODULES, *(f"viper_{name}" for name in VIPER_FUNCTIONS))


def is_wide(architecture: str) -> bool:
    return architecture in ("x64", "rv64imc")


@cache
def module_source(module: str, wide: bool) -> str:
    if not module.startswith("viper_"):
        return bytecode_module(module)
    function = VIPER_FUNCTIONS[module.removeprefix("viper_")]
    return viper_module(tidy(inline(function, {"WIDE": wide})))


@cache
def compiled_module(module: str, architecture: str) -> bytes:
    return cross_compile(module_source(module, is_wide(architecture)), module, architecture)


def runtime_files(architecture: str) -> dict[str, bytes]:
    """Each file's path under a folder on `sys.path`, and its contents."""
    return {f"rowcast/{module}.mpy": compiled_module(module, architecture) for module in MODULES}
