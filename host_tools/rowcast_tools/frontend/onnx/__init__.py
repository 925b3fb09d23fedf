"""The importer for ONNX files: float, QDQ and QOperator. It needs the `onnx` extra."""

from .translate import TRANSLATORS, onnx_metadata, read_onnx

__all__ = ["TRANSLATORS", "onnx_metadata", "read_onnx"]
