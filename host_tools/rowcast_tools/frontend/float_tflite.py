"""The importer for float and hybrid TFLite files."""

from .tflite import is_float, read_float_tflite

__all__ = ["is_float", "read_float_tflite"]
