"""A quick sample of the fuzzer's cases, and input past the stated limits."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from rowcast_tools.frontend import limits
from support import TESTS
from support.onnx_models import Net
from support.random_layers import conv, image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
# The fuzzer's caps on memory and processor time hold for these commands too.
CAPPED = """
import sys
from support import fuzzing
from rowcast_tools.cli import main
fuzzing.cap_memory()
fuzzing.cap_time()
main(["compile", *sys.argv[1:]])
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=TESTS, capture_output=True, text=True)


@pytest.mark.parametrize(
    "kind",
    [
        "tflite",
        "state",
        "recurrent",
        "float",
        "onnx",
        "zip",
        "source",
        "metadata",
        "samples",
        "bundle",
        "microphone",
        "sound",
    ],
)
def test_a_damaged_file_is_refused_or_runs_exactly(kind):
    # Most damage to these leaves a sound model, which is slow to compile and run.
    count = {"source": 30, "metadata": 30, "recurrent": 30, "microphone": 8}.get(kind, 120)
    process = python("-m", "support.fuzzing", kind, 0, count)
    assert process.returncode == 0, process.stdout + process.stderr
    totals = json.loads(process.stdout)
    assert totals["refused"] and totals["ran"]


def huge_file(folder):
    with open(folder / "model", "wb") as file:
        file.truncate(1 << 34)


def huge_archive(folder):
    with zipfile.ZipFile(folder / "model", "w") as archive:
        archive.writestr("model.tflite", b"")
        archive.getinfo("model.tflite").file_size = 1 << 31


def huge_source_code(folder):
    with open(folder / "model", "wb") as file:
        file.truncate(limits.MAX_SOURCE_BYTES + 1)


def unclosed_source_code(folder):
    openings = ["/* ", '"\\', "{1,", "{ ", "'a' ", "kCategoryLabels[] = {"]
    (folder / "model").write_text("\n".join(each * 100_000 for each in reversed(openings)))


def huge_tflite_tensor(folder):
    flow = conv(image(4, 4, 1), 1)
    flow.tensor.shape = (1, 60_000, 60_000, 1)
    (folder / "model").write_bytes(flow.to_bytes())


def huge_onnx_input(folder):
    net = Net((1, 4, 60_000, 60_000))
    net.save(folder / "model", net.conv())


def huge_onnx_constant(folder):
    net = Net()
    net.save(folder / "model", net.Add("x", net.ConstantOfShape(np.array([1 << 20, 1 << 20]))))


def huge_onnx_weights_file(folder):
    net = Net()
    result = net.conv()
    weights = net.constants[0]
    weights.ClearField("raw_data")
    weights.data_location = weights.EXTERNAL
    weights.external_data.add(key="location", value="weights")
    with open(folder / "weights", "wb") as file:
        file.truncate(1 << 34)
    model = net.model(result)
    (folder / "model").write_bytes(model.SerializeToString())


def long_onnx_chain(folder):
    net, value = Net(), "x"
    for _ in range(4 * limits.MAX_OPERATORS + 1):
        value = net.Relu(value)
    net.save(folder / "model", value)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (huge_file, "over the limit of 128 MB"),
        (huge_archive, "unpacks to over"),
        (huge_source_code, "over the limit of 64 MB"),
        (unclosed_source_code, "not a TFLite model"),
        (huge_tflite_tensor, f"limit is {limits.MAX_TENSOR_VALUES:,}"),
        (huge_onnx_input, f"limit of {limits.MAX_TENSOR_VALUES:,}"),
        (huge_onnx_constant, f"limit of {limits.MAX_TENSOR_VALUES:,}"),
        (huge_onnx_weights_file, "over the limit of 128 MB"),
        (long_onnx_chain, "nodes"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_input_past_a_limit_is_refused_within_the_caps(tmp_path, write, message):
    write(tmp_path)
    process = python("-c", CAPPED, tmp_path / "model", "-o", tmp_path / "net.rcb")
    assert process.returncode == 1
    assert process.stderr.startswith("rowcast: ") and message in process.stderr
    assert not (tmp_path / "net.rcb").exists()
