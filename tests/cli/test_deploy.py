"""`deploy`, `verify`, `bench`, `export` and `flash --image`, as a user types them."""

import subprocess
import sys
from dataclasses import replace
from zlib import crc32

import pytest

from rowcast_tools import load_board
from rowcast_tools.bundle.container import open_bundle
from rowcast_tools.codegen.native.vectors.backend import VectorBackend
from rowcast_tools.device import connection, install, micropython_images, verify_bundle
from rowcast_tools.device.connection import Connection
from rowcast_tools.device.detection import core_of
from rowcast_tools.device.runtime_update import stamped_runtime
from rowcast_tools.targets.cores import CORES
from rowcast_tools.targets.mpy import ARCHITECTURES, accepting, parse
from support.bundles import build
from support.command_line import rowcast
from support.deploying import (
    checksums,
    execute,
    large_bundle,
    large_model,
    plug_in,
    self_test,
    write,
)
from support.random_layers import conv, image

UF2 = b"UF2\nWQ]\x9e".ljust(1024, b"\0")


@pytest.fixture
def board(new_board, tmp_path, monkeypatch):
    """The only board, and a model in the current folder."""
    board = new_board()
    plug_in(monkeypatch, board.port)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(micropython_images, "DRIVE_PATTERNS", (str(tmp_path / "drives" / "*"),))
    (tmp_path / "net.tflite").write_bytes(large_model(3))
    return board


def test_step_by_step(board, tmp_path):
    bundle = large_bundle(tmp_path, 3).path
    assert "rowcast flash" in rowcast("push", bundle)
    assert "/lib/rowcast" in rowcast("flash", "--port", board.port)
    assert rowcast("flash", "--json")["sent_bytes"] == 0
    assert rowcast("push", bundle, "--json")["self_tested"]
    assert "passed its self-test" in rowcast("verify", bundle)


def test_board_auto_asks_the_board(board, new_board, tmp_path):
    small = new_board(heap_bytes=200_000)
    (tmp_path / "small.toml").write_text(rowcast("detect", "--port", small.port), "utf-8")
    heaps = []
    for flags in (("--board", "auto"), ("--port", small.port), ("--board", "small.toml")):
        report = rowcast("compile", "net.tflite", "--json", *flags)
        heaps.append(report["board"]["heap_bytes"])
    assert heaps[0] == load_board("auto").heap_bytes > 200_000 > heaps[1] == heaps[2]
    assert "--board auto" in rowcast("compile", "x", "--board", "pico", "--port", "a0", status=2)
    rowcast("export", "out", "--board", "auto")
    assert "ov7670-yuv:" in rowcast("new", "--port", small.port, "--camera", "ov7670-yuv")


def test_deploy_says_what_it_did_and_then_sends_nothing(board):
    printed = " ".join(rowcast("deploy", "net.tflite").split())
    assert "passed its self-test" in printed
    assert "so the bundle uses viper" in printed
    self_test(board)
    assert rowcast("verify", "net.rcb", "--json")["path"] == "/net.rcb"
    assert rowcast("deploy", "net.tflite", "--json")["sent_bytes"] == 0


def test_deploy_installs_only_the_kernels_in_use_and_later_commands_add_theirs(
    board, new_board, tmp_path
):
    small = new_board(flash_blocks=98)
    port = ("--port", small.port)
    assert rowcast("flash", "--json", *port)["reduced_runtime"]
    rowcast("deploy", "net.tflite", *port)
    pooled = build(tmp_path, image(4, 4, 1).pool("MAX", 2, 2).to_bytes(), "pool.rcb", board="unix")
    rowcast("push", pooled.path, *port)
    scores = build(tmp_path, image(1, 1, 4).softmax().to_bytes(), "scores.rcb", board="unix")
    rowcast("verify", scores.path, *port)
    rowcast("deploy", "net.tflite", *port)  # This moves the added kernels into the archive.
    assert rowcast("deploy", "net.tflite", "--json", *port)["sent_bytes"] == 0
    self_test(small, "/pool.rcb")
    camera = {"board": "unix", "camera": "jpeg:16x16", "pixel_range": "-1,1"}
    rowcast(
        "push",
        build(tmp_path, image(4, 4, 1).pool("MAX", 2, 2).to_bytes(), "jpeg.rcb", **camera).path,
        *port,
    )
    for path in ("/net.rcb", "/pool.rcb", "/jpeg.rcb"):
        self_test(small, path)


def test_deploy_falls_back_to_viper_if_native_code_fails_there(board, monkeypatch):
    # The host is told that this is a Pico, so only the board can refuse the code.
    monkeypatch.setattr(install, "core_at", lambda connection: "cortex-m0plus")
    arguments = ("deploy", "net.tflite", "--board", "pico")
    assert "another CPU" in rowcast(*arguments, "--kernels", "native", status=1)
    assert not checksums(board)
    outcome = rowcast(*arguments, "--json")
    assert outcome["notes"] == ["Native code could not be loaded here, so the bundle uses viper."]
    self_test(board)


def test_deploy_tries_scalar_code_after_vector_code_and_before_viper(board, monkeypatch):
    monkeypatch.setattr(install, "core_at", lambda connection: "xtensa-esp32s3")
    monkeypatch.setattr(VectorBackend, "_quicker", lambda _, layer, scalar, __: layer or scalar())
    outcome = rowcast("deploy", "net.tflite", "--board", "esp32s3", "--json")
    assert [note.split()[0] for note in outcome["notes"]] == ["Vector", "Native"]
    self_test(board)


def test_deploy_falls_back_if_the_self_test_crashes_an_esp32(board, monkeypatch):
    execute, recover = Connection.execute, Connection.recover
    symptoms = ["print('Guru Meditation Error')"]

    def stopping(self, source, seconds=None):
        if "rowcast.selftest" in source and symptoms:
            source = symptoms.pop()
        return execute(self, source, seconds)

    def as_an_esp32(self):
        with monkeypatch.context() as patch:
            patch.setattr(self, "firmware", replace(self.firmware, architecture="xtensawin"))
            return recover(self)

    monkeypatch.setattr(Connection, "execute", stopping)
    monkeypatch.setattr(Connection, "recover", as_an_esp32)
    monkeypatch.setattr(connection, "_BOOT_SECONDS", 0)
    monkeypatch.setattr(install, "core_at", lambda connection: "xtensa-esp32s3")
    monkeypatch.setattr(VectorBackend, "_quicker", lambda _, layer, scalar, __: layer or scalar())
    outcome = rowcast("deploy", "net.tflite", "--board", "esp32s3", "--json")
    assert outcome["notes"][0].startswith("Vector code crashed or hung in its self-test")
    self_test(board)


def test_other_kernels_are_not_tried_for_a_bundle_that_cannot_be_opened(board, monkeypatch):
    test = install.self_test_failure
    monkeypatch.setattr(install, "self_test_failure", lambda at, _, *rest: test(at, "gone", *rest))
    monkeypatch.setattr(install, "core_at", lambda connection: "cortex-m0plus")
    printed = rowcast("deploy", "net.tflite", "--board", "pico", status=1)
    assert "could not be loaded" in printed and "cannot open" in printed
    assert open_bundle("net.rcb").report["kernels"] == "native"


def test_deploy_replaces_main_py_only_when_told_to(board, tmp_path):
    write(board, "/main.py", "mine")
    (tmp_path / "app.py").write_text("new")
    assert "--yes" in rowcast("deploy", "net.tflite", "--main", "app.py", status=1)
    assert checksums(board) == {"/main.py": crc32(b"mine")}
    rowcast("deploy", "net.tflite", "--main", "app.py", "--yes")
    assert checksums(board)["/main.py"] == crc32(b"new")


def test_bench_times_every_layer(board, tmp_path):
    model = conv(conv(image(30, 30, 4), 2, 1), 16, 5).mean(1, 2).to_bytes()
    bundle = build(tmp_path, model, board="unix", ram="min")
    rowcast("flash")
    bench = rowcast("bench", bundle.path, "--json")
    assert [each["name"] for each in bench["layers"]] == [
        each["name"] for each in bundle.report["layers"][1:]
    ]
    for key in ("measured_ms", "predicted_ms"):
        assert bench["layers"][2][key] > 0.1  # 720,000 MACs
    assert "whole frame" in rowcast("bench", bundle.path)


@pytest.mark.parametrize("words", ["mip install package.json", "cp -r lib net.rcb :"])
def test_plain_mpremote_installs_an_exported_folder(board, tmp_path, words):
    bundle = large_bundle(tmp_path, 3).path
    rowcast("export", "out", bundle)
    execute(board, "import os\nos.mkdir('/lib')\nos.mkdir('/lib/rowcast')")
    write(board, "/lib/rowcast/viper_start.mpy", "from an earlier release")
    command = [sys.executable, "-m", "mpremote", "connect", board.port, *words.split()]
    subprocess.run(command, cwd="out", check=True, capture_output=True, timeout=120)
    assert verify_bundle(bundle, board.port)["path"] == "/net.rcb"


@pytest.mark.parametrize("architecture", ARCHITECTURES[1:])
def test_every_architecture_gets_a_runtime_that_its_firmware_accepts(architecture):
    lowest, highest = accepting(CORES[core_of(architecture)].architecture)
    assert lowest <= ARCHITECTURES.index(architecture) <= highest
    files = stamped_runtime(architecture)
    named = {data[2] >> 2 for name, data in files.items() if name.endswith(".mpy")}
    assert named == {0, ARCHITECTURES.index(architecture)}  # bytecode names none


def test_export_overwrites_only_its_own_files(board, tmp_path):
    for outputs in (3, 4):
        rowcast("export", "out", large_bundle(tmp_path, outputs).path)
    assert (tmp_path / "out/net.rcb").read_bytes() == (tmp_path / "net.rcb").read_bytes()
    (tmp_path / "package.json").write_text("mine")
    assert "would be overwritten" in rowcast("export", ".", "net.rcb", status=1)
    assert (tmp_path / "package.json").read_text() == "mine"


def test_a_frozen_export_holds_the_bundle_aligned(board, tmp_path):
    path = large_bundle(tmp_path, 2, 'my "né".rcb', weights="mapped").path
    outcome = rowcast("export", "out", path, "--frozen", "--json")
    assert outcome["sources"] == ["rowcast_bundles.my_n_rcb"]
    source = (tmp_path / "out/rowcast_bundles/rowcast_bundles.c").read_text()
    values = source.partition("aligned(16))) = {")[2].partition("}")[0]
    assert bytes(map(int, values.split(","))) == path.read_bytes()
    for module in (tmp_path / "out/lib/rowcast").glob("*.mpy"):
        assert parse(module.read_bytes()).names[0] == f"rowcast/{module.stem}.py".encode()
    named = []
    functions = dict.fromkeys(("include", "freeze", "c_module"), named.append)
    exec((tmp_path / "out/manifest.py").read_text(), functions)
    assert [(tmp_path / "out" / name).is_dir() for name in named] == [False, True, True]
    refusal = rowcast("export", "out", large_bundle(tmp_path, 2).path, "--frozen", status=1)
    assert "--weights mapped" in refusal


def test_viper_is_not_frozen_where_it_would_be_misaligned(board, tmp_path):
    path = large_bundle(tmp_path, 2, weights="mapped").path
    arguments = ("export", "out", "--frozen", "--board", "pico")
    assert "--kernels native" in rowcast(*arguments, path, status=1)
    assert "viper_" not in str(rowcast(*arguments, "--json"))


def boot_drive(folder, name):
    drive = folder / "drives" / name
    drive.mkdir(parents=True)
    (drive / "INFO_UF2.TXT").write_text("Board-ID: RPI-RP2")
    return drive


def test_a_uf2_image_is_copied_only_after_a_yes_and_then_the_runtime(board, tmp_path):
    (tmp_path / "mp.uf2").write_bytes(UF2)
    drive = boot_drive(tmp_path, "RPI-RP2")
    assert "left as it is" in rowcast("flash", "--image", "mp.uf2", status=1)
    assert not (drive / "firmware.uf2").exists()
    assert "is now in /lib/rowcast" in rowcast("flash", "--image", "mp.uf2", "--yes")
    assert (drive / "firmware.uf2").read_bytes() == UF2
    boot_drive(tmp_path, "OTHER")
    assert "several boot drives" in rowcast("flash", "--image", "mp.uf2", "--yes", status=1)


@pytest.mark.parametrize(
    ("data", "message"),
    [(UF2, "Hold BOOTSEL"), (UF2[:-1], "cut short"), (b"\xe9" * 40_000, "neither a .uf2")],
    ids=["no drive", "cut", "no partition table"],
)
def test_an_image_that_cannot_be_installed(board, tmp_path, monkeypatch, data, message):
    plug_in(monkeypatch)
    (tmp_path / "image").write_bytes(data)
    assert message in rowcast("flash", "--image", "image", "--yes", status=1)


@pytest.mark.parametrize(("start", "flags"), [(0x1000, []), (0, ["--erase"])])
def test_an_esp32_image_goes_to_esptool_at_its_own_offset(
    board, tmp_path, monkeypatch, start, flags
):
    (tmp_path / "esptool.py").write_text(
        "import sys\nopen('called', 'w').write(repr(sys.argv[1:]))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mp.bin").write_bytes(b"\xe9".ljust(0x8000 - start, b"\xff") + b"\xaa\x50")
    assert "is now in /lib/rowcast" in rowcast("flash", "--image", "mp.bin", "--yes", *flags)
    erase = ["--erase-all"] * len(flags)
    expected = [f"--port={board.port}", "write-flash", *erase, hex(start), str(tmp_path / "mp.bin")]
    assert (tmp_path / "called").read_text() == repr(expected)
