"""Models with several inputs, which share one frame."""

import numpy as np
import onnx
import pytest
from onnx import helper

import rowcast
from rowcast.selftest import check
from rowcast_tools import Options, RowcastError, compile_model, run_bundle
from support.command_line import invoke
from support.model_forms import in_floats
from support.onnx_models import Net, session
from support.oracle import Oracle
from support.random_layers import SAMPLES
from support.special_models import two_inputs


def tensors_of(flow):
    if flow.tensor.dtype == "float32":
        return flow.samples.astype(np.float32)
    (scale, zero), limits = flow.quantization, np.iinfo(flow.tensor.dtype)
    return np.rint(flow.samples / scale + zero).clip(limits.min, limits.max).astype(limits.dtype)


def micro(model, tensors):
    interpreter = Oracle(model)._interpreter
    for number, tensor in enumerate(tensors):
        interpreter.set_input(tensor, number)
    interpreter.invoke()
    return interpreter.get_output(0).tolist()


@pytest.mark.parametrize(
    ("dtypes", "options"),
    [
        (("int8", "int8"), {"board": "unix", "ram": "min"}),
        (("uint8", "float32"), {"board": "pico"}),
        (("float32", "int8"), {"board": "pico2", "source": "stream"}),
    ],
)
def test_they_run_as_in_tflite_micro(tmp_path, dtypes, options):
    inputs, last = two_inputs(dtypes)
    (tmp_path / "net.tflite").write_bytes(model := last.to_bytes())
    compile_model(tmp_path / "net.tflite", bundle := tmp_path / "net.rcb", Options(**options))
    pictures, readings = map(tensors_of, inputs)
    np.savez(tmp_path / "in.npz", readings=readings, input=pictures)
    samples = list(zip(pictures, readings, strict=True))
    found = [
        each.outputs[0].tolist() for each in run_bundle(bundle, [tmp_path / "in.npz", samples[0]])
    ]
    assert found == [micro(model, each) for each in (*samples, samples[0])]
    check(bundle)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder, (inputs, last) = tmp_path_factory.mktemp("inputs"), two_inputs()
    (folder / "net.tflite").write_bytes(last.to_bytes())
    compile_model(folder / "net.tflite", folder / "net.rcb", Options(board="unix"))
    return folder, [tensors_of(each)[0] for each in inputs]


def test_a_board_program_fills_the_frame(compiled):
    folder, tensors = compiled
    with rowcast.load(str(folder / "net.rcb")) as net:
        frame = bytearray(net.frame_bytes)
        for (_, start, size), tensor in zip(net.inputs, tensors, strict=True):
            frame[start : start + size] = tensor.tobytes()
        net.run(frame)
        assert [list(net.raw())] == micro((folder / "net.tflite").read_bytes(), tensors)


def test_what_is_refused(compiled):
    folder, (picture, readings) = compiled
    for given, message in (
        (picture, "several inputs: input .*readings"),
        ((readings, picture), "tensor for input is int8 of shape"),
        ({"input": picture}, "Give one for each"),
        ((np.stack([picture] * 2), readings), "1 and 2 samples"),
    ):
        with pytest.raises(RowcastError, match=message):
            list(run_bundle(folder / "net.rcb", [given]))
    np.savez(given := folder / "in.npz", picture, readings)
    assert "overwrite the input" in invoke("run", folder / "net.rcb", given, "--save", given).stderr
    for option in ("--camera=gray:5x6", "--input-size=8x8", "--input-shape=1x6x5x3"):
        result = invoke("compile", folder / "net.tflite", "-o", folder / "other.rcb", option)
        assert result.exit_code == 1 and "several inputs" in result.stderr


def test_a_float_tflite_model_is_calibrated_from_npz(tmp_path):
    inputs, last = two_inputs()
    (tmp_path / "net.tflite").write_bytes(in_floats(last).to_bytes())
    np.savez(tmp_path / "samples.npz", *(each.samples for each in inputs))
    with pytest.raises(RowcastError, match=r"--calibrate FILE\.npz"):
        compile_model(tmp_path / "net.tflite", tmp_path / "net.rcb")
    options = Options(calibrate=tmp_path / "samples.npz")
    report = compile_model(tmp_path / "net.tflite", tmp_path / "net.rcb", options)
    assert report["quantization"]["samples_used"] == SAMPLES


def test_an_onnx_input_in_mixed_units_keeps_each_feature(tmp_path):
    net, units = Net((1, 2, 4, 4)), np.array([1000, 1, 0.01])
    seen = net.Gemm(net.Flatten(net.conv(inputs=2, outputs=2)), net.weights(32, 3) / 8)
    model = net.model(net.Add(seen, net.Gemm("readings", np.diag(1 / units))))
    model.graph.input.append(helper.make_tensor_value_info("readings", 1, ["batch", 3]))
    onnx.save(model, path := tmp_path / "net.onnx")
    readings = (net.random.uniform(-1, 1, (60, 1, 3)) * units).astype(np.float32)
    samples = [{"x": x, "readings": y} for x, y in zip(net.samples(60), readings, strict=True)]
    compile_model(path, tmp_path / "net.rcb", Options(calibrate=samples[4:], board="pico"))
    found = [each.outputs[0] for each in run_bundle(tmp_path / "net.rcb", samples[:4])]
    wanted = [session(path).run(None, each)[0] for each in samples[:4]]
    assert np.abs(np.subtract(found, wanted)).max() < 0.06
