"""The importer for ONNX files: float, QDQ and QOperator. It needs the `onnx` extra."""

from .translate import TRANSLATORS, read_onnx

__all__ = ["TRANSLATORS", "read_onnx"]
