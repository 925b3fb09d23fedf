"""Files that Rowcast cannot read, and the few lines that turn each into one that it can."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

_THEN = "Then run: rowcast compile {} --calibrate FOLDER_OF_SAMPLES"
_TO_TFLITE = """Export it with TensorFlow:

    import tensorflow as tf
    converter = tf.lite.TFLiteConverter.{}
    open("model.tflite", "wb").write(converter.convert())

""" + _THEN.format("model.tflite")
_TO_ONNX = """Export it with PyTorch:

    import torch
    {}
    example = torch.zeros(1, 3, 96, 96)  # the shape of one input
    torch.onnx.export(model.eval(), (example,), "model.onnx", opset_version=20{})

""" + _THEN.format("model.onnx")
_OTHERS = {
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the model.",
    b"<": "a web page. Download the raw model file, not the page that shows it.",
}
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def describe_foreign(path: Path, data: bytes) -> str | None:
    """Says what kind of file it is, and how to convert it. The file is never unpickled or run."""
    if data.startswith(b"\x89HDF"):
        return _keras(path)
    if data.startswith(_PICKLES) or path.suffix.lower() == ".safetensors":
        return _pytorch(path)
    if path.name == "saved_model.pb":
        return saved_model(path.parent)
    return next((text for start, text in _OTHERS.items() if data.lstrip().startswith(start)), None)


def describe_archive(path: Path, names: Collection[str]) -> str | None:
    """`names` are the archive's files, without their folders."""
    if "model.weights.h5" in names:
        return _keras(path)
    if "keras_model.h5" in names:
        return "Teachable Machine's Keras export. Export the model as TensorFlow Lite instead."
    if "constants.pkl" in names:
        loading = f"model = torch.jit.load({str(path)!r})"
        return f"a TorchScript file. {_TO_ONNX.format(loading, ', dynamo=False')}"
    if "data.pkl" in names or "archive_format" in names:
        return _pytorch(path)
    if "saved_model.pb" in names:
        return f"{saved_model(Path('saved_model'))}\nUnzip the archive first."
    return None


def saved_model(folder: Path) -> str:
    return "a TensorFlow SavedModel. " + _TO_TFLITE.format(f"from_saved_model({str(folder)!r})")


def _keras(path: Path) -> str:
    loading = f"from_keras_model(tf.keras.models.load_model({str(path)!r}))"
    return f"a Keras file. {_TO_TFLITE.format(loading)}"


def _pytorch(path: Path) -> str:
    reader, argument = "torch.load", 'map_location="cpu"'
    if path.suffix.lower() == ".safetensors":
        reader, argument = "safetensors.torch.load_file", 'device="cpu"'
    loading = (
        "import safetensors.torch\n    " * (reader != "torch.load")
        + "model = YourNetwork()  # the class that was trained\n"
        + f"    model.load_state_dict({reader}({str(path)!r}, {argument}))"
    )
    return f"a PyTorch file. {_TO_ONNX.format(loading, '')}"
