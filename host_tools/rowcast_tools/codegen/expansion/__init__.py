"""Turns each kernel's source into one function with no calls, for mpy-cross or our compiler."""

from .cleanup import tidy
from .inliner import SubsetError, inline

__all__ = ["SubsetError", "inline", "tidy"]
