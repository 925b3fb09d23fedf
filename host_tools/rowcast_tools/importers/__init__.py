"""Model files in, one `Graph` out."""

from pathlib import Path

from ..errors import RowcastError
from ..graph import Graph
from ..labels import labels_for
from ..options import Options
from ..stage import Program
from .limits import MAX_FILE_BYTES
from .tflite import import_tflite, is_tflite

__all__ = ["import_model"]

_CONVERT = "Convert the model to an int8 .tflite file and pass that."
_FOREIGN_FILES = {
    b"\x89HDF": f"a Keras HDF5 file. {_CONVERT}",
    b"PK\x03\x04": "a zip archive, as Keras, PyTorch and Edge Impulse write. "
    "Pass the .tflite file inside it, or convert the model to an int8 .tflite file.",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the model.",
    b"<": "a web page. Download the raw model file, not the page that shows it.",
}


def import_model(path: Path) -> Graph:
    """Raises `RowcastError`, with every problem that it finds, for a model that cannot run."""
    data = _read(path)
    if not is_tflite(data):
        raise RowcastError(f"{path} is {_describe_foreign(path, data)}")
    return import_tflite(data, str(path)).graph


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise RowcastError(
            f"Cannot read {path}: {error.strerror}. Give the path of a .tflite file."
        ) from error
    if not data:
        raise RowcastError(f"{path} is empty. Export or download the model again.")
    if len(data) > MAX_FILE_BYTES:
        raise RowcastError(
            f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB. Use a smaller model."
        )
    return data


def _describe_foreign(path: Path, data: bytes) -> str:
    for signature, description in _FOREIGN_FILES.items():
        if data.lstrip().startswith(signature):
            return description
    if path.suffix == ".onnx":
        return f"an ONNX file. {_CONVERT}"
    return f"not a TFLite model: it lacks the TFL3 identifier. {_CONVERT}"


def load_program(path: Path, options: Options) -> Program:
    graph = import_model(path)
    return Program(graph, () if options.labels is None else labels_for(graph, options.labels))
