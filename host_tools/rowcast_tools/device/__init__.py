"""Puts the runtime and bundles on a board."""

from .detection import detect_board
from .install import flash_runtime, push_bundle
from .verification import verify_bundle

__all__ = ["detect_board", "flash_runtime", "push_bundle", "verify_bundle"]
