"""Turns the kernels' plain source into one flat function each, for mpy-cross or our compiler."""

from .cleanup import tidy
from .inliner import SubsetError, inline

__all__ = ["SubsetError", "inline", "tidy"]
