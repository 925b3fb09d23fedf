"""Runs networks that `rowcast compile` has planned. The same code serves boards and CPython."""

from .network import Error, Network, load

__all__ = ["Error", "Network", "load"]
