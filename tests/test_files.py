"""No command writes over an input, or over a file of another kind than its output."""

import os
import shlex
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rowcast_tools
from rowcast_tools import Options, RowcastError
from support.command_line import rowcast
from support.deploying import plug_in

DIGITS = files("rowcast_tools") / "data" / "digits.tflite"
# Each command that writes one named file, and a name for that file.
WRITERS = {
    "compile net.tflite -o": "other.rcb",
    "run net.rcb photo.png --on cpython --save": "out.npz",
    "inspect net.rcb --html": "report.html",
    "preview frame.raw --camera rgb565:8x8 -o": "preview.png",
    "new --yes -o": "app.py",
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    shutil.copy(DIGITS, folder / "net.tflite")
    rowcast_tools.compile_model(DIGITS, folder / "net.rcb", Options(kernels="viper"))
    Image.new("L", (28, 28), 90).save(folder / "photo.png")
    (folder / "frame.raw").write_bytes(bytes(range(128)))
    (folder / "labels.txt").write_text("\n".join("abcdefghij"))
    (folder / "main.py").write_text("print('mine')\n")
    return folder


@pytest.fixture(autouse=True)
def project(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    plug_in(monkeypatch)


@pytest.fixture
def no_slow_work(monkeypatch):
    def fail(*arguments):
        pytest.fail("The work began before the refusal.")

    monkeypatch.setattr("rowcast_tools.commands.compile.load_program", fail)
    monkeypatch.setattr(rowcast_tools, "run_bundle", fail)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(command):
    before = contents()
    message = rowcast(*shlex.split(command), status=1)
    assert contents() == before
    return message


@pytest.mark.parametrize("spelling", ["same", "dotted", "symlink", "hard link"])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run net.rcb photo.png --save", "photo.png"),
        ("run net.rcb . --save", "photo.png"),
        ("run net.rcb photo.png --save", "net.rcb"),
        ("compile net.tflite -o", "net.tflite"),
        ("compile net.tflite --labels labels.txt -o", "labels.txt"),
        ("deploy net.tflite --main main.py -o", "main.py"),
        ("inspect net.rcb --html", "net.rcb"),
        ("preview photo.png --camera rgb565:8x8 -o", "photo.png"),
    ],
)
def test_an_input_is_never_overwritten(no_slow_work, tmp_path, command, name, spelling):
    output = {"same": name, "dotted": f"../{tmp_path.name}/{name}"}.get(spelling, "link")
    if output == "link":
        (os.symlink if spelling == "symlink" else os.link)(name, output)
    assert "would overwrite the input" in refused(f"{command} {output}")


@pytest.mark.parametrize(("command", "name"), [*WRITERS.items(), ("deploy net.tflite -o", "a.rcb")])
def test_another_kind_of_file_is_kept_whatever_its_name(no_slow_work, command, name):
    shutil.copy("net.tflite", name)
    Path("notes").write_text("RCST is how a bundle starts")
    Path("folder").mkdir()
    for output in (name, "labels.txt", "notes", "folder"):
        assert "would be overwritten" in refused(f"{command} {output}")
    for output in ("absent/file", "notes/file"):
        assert "Cannot write" in refused(f"{command} {output}")


@pytest.mark.parametrize(("command", "name"), WRITERS.items())
def test_an_empty_file_and_an_earlier_output_are_replaced(command, name):
    Path(name).touch()
    rowcast(*command.split(), name)
    written = Path(name).read_bytes()
    Path(name).write_bytes(written + b"older")
    rowcast(*command.split(), name)
    assert len(Path(name).read_bytes()) == len(written) > 0


@pytest.mark.parametrize(
    ("flags", "name"),
    [("--save-input .", "photo.input.png"), ("--decode centroids --draw .", "photo.found.png")],
)
def test_pictures_of_a_run_are_guarded(no_slow_work, flags, name):
    shutil.copy("photo.png", name)
    assert "overwrite the input" in refused(f"run net.rcb photo.png {name} {flags}")
    Path(name).write_text("mine")
    assert "not a PNG" in refused(f"run net.rcb photo.png {flags}")


def test_the_functions_are_guarded_too():
    shutil.copy("photo.png", "photo.input.png")
    shutil.copy("photo.png", "frame.found.png")
    before = contents()
    results = list(rowcast_tools.run_bundle("net.rcb", ["photo.png"], "cpython"))
    network = rowcast_tools.network_input(2, 2).dense(np.ones((1, 4)))
    with Image.open("frame.found.png") as picture:
        for attempt in (
            lambda: rowcast_tools.save_results("photo.png", results),
            lambda: rowcast_tools.save_inputs("net.rcb", ["."], "."),
            lambda: rowcast_tools.draw_objects("net.rcb", [picture], [[]], "."),
            lambda: rowcast_tools.compile_network(network, "main.py", Options()),
        ):
            with pytest.raises(RowcastError, match="overwrit"):
                attempt()
    assert contents() == before


def test_export_keeps_a_file_that_was_edited_since_the_last_export():
    rowcast("export", "out", "net.rcb")
    rowcast("export", "out", "out/net.rcb")
    Path("out/package.json").write_text("edited")
    assert "would be overwritten" in refused("export out net.rcb")


def test_export_replaces_what_a_mark_without_checksums_lists():
    Path("out/lib/rowcast").mkdir(parents=True)
    for name in ("package.json", "lib/rowcast/dropped.mpy", "lib/rowcast/mine.mpy"):
        Path("out", name).write_text("old")
    Path("out/.rowcast-export").write_text("package.json\nlib/rowcast/dropped.mpy")
    rowcast("export", "out", "net.rcb")
    kept = [path for path, data in contents().items() if data == b"old"]
    assert kept == [Path("out/lib/rowcast/mine.mpy")]
