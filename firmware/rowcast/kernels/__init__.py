"""Row kernels. Each takes the address of the control block and writes one row."""

from importlib import import_module
from pkgutil import iter_modules

from ..viper import KERNELS

__all__ = ["KERNELS"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
