"""Puts the runtime and bundles on a board."""

from .install import flash_runtime, push_bundle

__all__ = ["flash_runtime", "push_bundle"]
