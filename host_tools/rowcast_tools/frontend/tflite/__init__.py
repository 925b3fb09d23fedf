"""The importer for int8 TFLite files."""

from .convert import Imported, import_tflite, prepared_model
from .reader import is_tflite

__all__ = ["Imported", "import_tflite", "is_tflite", "prepared_model"]
