"""Runs networks that `rowcast compile` has planned. The same code serves boards and CPython."""

from .bundle import Error
from .network import Network, load

__all__ = ["Error", "Network", "load"]
