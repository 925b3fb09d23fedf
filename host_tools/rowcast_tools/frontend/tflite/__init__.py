"""The importer for TFLite files: int8, uint8, float and hybrid."""

from .float_model import is_float, read_float_tflite
from .int8_model import Imported, import_tflite, prepared_model
from .reader import is_tflite

__all__ = [
    "Imported",
    "import_tflite",
    "is_float",
    "is_tflite",
    "prepared_model",
    "read_float_tflite",
]
