"""4-bit weights stay at 4 bits in the bundle's file."""

import numpy as np
import pytest

import rowcast
from rowcast import layout
from rowcast.bundle import Bundle
from rowcast.selftest import check
from rowcast_tools import Options, compile_model, profile_bundle, run_bundle
from rowcast_tools.commands.disassemble import disassemble_layer
from support.oracle import Oracle
from support.random_layers import image
from support.special_models import four_bits

WEIGHTS = 32 * 3 * 3 * 8 + 40 * 512


def model():
    maps = four_bits(image(4, 4, 8), "conv", (32, 3, 3, 8))
    return four_bits(maps.reshape(1, -1), "dense", (40, 512)).to_bytes()


def compiled(folder, **options):
    (folder / "net.tflite").write_bytes(model())
    compile_model(folder / "net.tflite", folder / "net.rcb", Options(weights="file", **options))
    return folder / "net.rcb"


@pytest.mark.parametrize(
    "options",
    [
        {"board": "unix"},
        {"board": "pico"},
        {"board": "pico2", "ram": "min"},
        {"board": "esp32s3"},
    ],
    ids=str,
)
def test_they_take_about_half_a_byte_and_run_exactly(tmp_path, options):
    bundle = compiled(tmp_path, **options)
    tensor = np.random.default_rng(1).integers(-128, 128, (1, 4, 4, 8), np.int8)
    oracle = Oracle(model())
    oracle.run(tensor)
    results = [each.outputs[0].tolist() for each in run_bundle(bundle, [tensor] * 2)]
    assert results == [oracle._interpreter.get_output(0).tolist()] * 2
    # The section also holds biases, scales and machine code.
    assert Bundle(bundle.read_bytes()).locate(layout.SECTION_WEIGHTS)[1] < 0.8 * WEIGHTS


def test_the_profile_counts_the_widening_and_holding_saves_it(tmp_path, monkeypatch):
    narrow = profile_bundle(compiled(tmp_path, board="pico"))
    assert profile_bundle(compiled(tmp_path, board="pico", ram="64K"))["read_cycles"] == 0
    monkeypatch.setattr("rowcast_tools.bundle.nibbles.wants_nibbles", lambda *_: False)
    assert (
        narrow["read_cycles"] > 4 * profile_bundle(compiled(tmp_path, board="pico"))["read_cycles"]
    )


def test_their_layers_disassemble_as_any_other(tmp_path, monkeypatch):
    narrow = disassemble_layer(compiled(tmp_path, board="pico2", ram="min"), 2)
    monkeypatch.setattr("rowcast_tools.bundle.nibbles.wants_nibbles", lambda *_: False)
    assert narrow == disassemble_layer(compiled(tmp_path, board="pico2", ram="min"), 2)


def test_a_file_that_changes_in_use_is_noticed(tmp_path):
    bundle = compiled(tmp_path, board="unix")
    check(bundle)
    start, size, _ = Bundle(bundle.read_bytes()).locate(layout.SECTION_WEIGHTS)
    with rowcast.load(str(bundle)) as net:
        with bundle.open("r+b") as file:
            file.seek(start)
            file.write(np.random.default_rng(0).bytes(size))
        with pytest.raises(rowcast.Error, match="changed"):
            net.run(bytes(net.frame_bytes))
