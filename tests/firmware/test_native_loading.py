"""A board runs a bundle's code only if it is for that CPU."""

import sys
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

import rowcast
from rowcast import processor
from rowcast_tools import RowcastError, disassemble_layer, load_board
from rowcast_tools.device.detection import core_at, refuse_foreign
from support.bundles import build
from support.random_layers import conv, image

# The numbers by which firmware names its architecture.
ARMV6M, ARMV7EM, ARMV7EMDP, XTENSAWIN, RV32IMC = 4, 6, 8, 10, 11
# ID_ISAR3 of a Cortex-M3 and of a Cortex-M4.
WITHOUT_DSP, WITH_DSP = 0x01111110, 0x01111131


def bundle_for(folder, core, **options):
    board = replace(load_board("pico"), core=core)
    return build(folder, conv(image(3, 4, 2), 2).to_bytes(), board=board, **options)


@pytest.mark.parametrize(
    ("core", "firmware", "features", "runs"),
    [
        ("cortex-m0plus", ARMV6M, 0, True),
        ("cortex-m0plus", ARMV7EMDP, WITH_DSP, True),
        ("cortex-m0plus", RV32IMC, 0, False),
        ("cortex-m3", ARMV6M, 0, False),
        ("cortex-m3", ARMV7EM, WITHOUT_DSP, True),
        ("cortex-m4", ARMV7EM, WITHOUT_DSP, False),
        ("cortex-m4", ARMV7EM, WITH_DSP, True),
        ("rv32imc", XTENSAWIN, 0, False),
        ("xtensa", XTENSAWIN, 0, True),
        ("xtensa", 0, 0, False),
    ],
)
def test_only_a_suitable_cpu_takes_the_code(tmp_path, monkeypatch, core, firmware, features, runs):
    wanted = bundle_for(tmp_path, core).manifest["native"]
    machine = SimpleNamespace(mem32=defaultdict(int, {0xE000ED6C: features}))
    monkeypatch.setitem(sys.modules, "machine", machine)
    monkeypatch.setattr(sys.implementation, "_mpy", firmware << 10 | 0x306, raising=False)
    if runs:
        processor.require(wanted)
    else:
        with pytest.raises(rowcast.Error, match=r"another CPU .* --kernels viper"):
            processor.require(wanted)


@pytest.mark.parametrize(
    ("machine", "detected", "runs"),
    [
        ("Generic ESP32 module with SPIRAM with ESP32", "xtensa-esp32", {"", "-esp32"}),
        ("TinyPICO with ESP32-PICO-D4", "xtensa-esp32", {"", "-esp32"}),
        ("LOLIN_S2_MINI with ESP32-S2FN4R2", "xtensa-esp32s2", {""}),
        ("Generic ESP32S3 module with ESP32S3", "xtensa-esp32s3", {"", "-esp32", "-esp32s3"}),
        ("A board with another chip", "xtensa", {""}),
    ],
)
def test_each_xtensa_chip_takes_only_code_it_has(tmp_path, monkeypatch, machine, detected, runs):
    firmware = SimpleNamespace(architecture="xtensawin")
    assert core_at(SimpleNamespace(firmware=firmware, ask=lambda *_: machine)) == detected
    monkeypatch.setattr(sys.implementation, "_mpy", XTENSAWIN << 10 | 0x306, raising=False)
    monkeypatch.setattr(sys.implementation, "_machine", machine, raising=False)
    for chip in ("", "-esp32", "-esp32s3"):
        bundle = bundle_for(tmp_path, f"xtensa{chip}")
        with nullcontext() if chip in runs else pytest.raises(rowcast.Error, match="another CPU"):
            processor.require(bundle.manifest["native"])
        with nullcontext() if chip in runs else pytest.raises(RowcastError, match="cannot run"):
            refuse_foreign(bundle, detected)


@pytest.mark.parametrize(
    ("core", "product"),
    [("cortex-m0plus", "muls"), ("cortex-m4", "smlad"), ("rv32imc", "mul"), ("xtensa", "mull")],
)
def test_a_layer_is_listed(tmp_path, core, product):
    bundle = bundle_for(tmp_path, core)
    assert product in {line.split()[1] for line in disassemble_layer(bundle.path, 2)}
    with pytest.raises(RowcastError, match="Choose 1 to 2"):
        disassemble_layer(bundle.path, 3)


def test_a_viper_bundle_has_nothing_to_list(tmp_path):
    with pytest.raises(RowcastError, match="--kernels native"):
        disassemble_layer(bundle_for(tmp_path, "rv32imc", kernels="viper").path, 2)
