"""Labels, names and paths as people write them give the same results, and stay text."""

import os
import shutil
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from support.command_line import rowcast
from support.deploying import execute
from support.random_layers import dense, image

DATA = files("rowcast_tools") / "data"
LABELS = ["ноль", "一", "två", "3, or so", '"four"', "it's 5", "<b>6</b>", "[red]7", "%d {}", "\\n"]
SAVED = {
    "BOM and CRLF": "\ufeff" + "\r\n".join(LABELS) + "\r\n",
    "blank lines": "\n" + "\n\n".join(LABELS) + "\n \n",
    "old Mac": "\r".join(LABELS),
    "padded": "".join(f" {label}\t\n" for label in LABELS),
}


@pytest.fixture(autouse=True)
def in_a_furnished_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "digits.tflite", "model.tflite")
    (tmp_path / "labels.txt").write_text("\n".join(LABELS), "utf-8")
    with np.load(DATA / "digits_frames.npz") as digits:
        Image.fromarray(digits["frames"][list(digits["labels"]).index(1)]).save("one.png")


def compiled(folder, model="model.tflite", labels="labels.txt", output="net.rcb"):
    rowcast("compile", model, "--board", "unix", "--labels", labels, "-o", output)
    return (folder / output).read_bytes()


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_label_file_gives_the_same_bundle_however_it_was_saved(tmp_path, text):
    (tmp_path / "saved.txt").write_bytes(text.encode())
    assert compiled(tmp_path, labels="saved.txt") == compiled(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_labels_in_another_encoding_are_refused(tmp_path, encoding):
    (tmp_path / "labels.txt").write_text("é\n" * 10, encoding)
    assert "as UTF-8" in rowcast("compile", "model.tflite", "--labels", "labels.txt", status=1)


def test_odd_paths_give_the_same_bundle_and_answer(tmp_path):
    folder = tmp_path / "Zoë's [2] 模型 $HOME; 100%"
    folder.mkdir()
    model, labels, picture = (
        shutil.copy(name, folder / f"é {name}")
        for name in ("model.tflite", "labels.txt", "one.png")
    )
    assert compiled(tmp_path, model, labels, folder / "a b.rcb") == compiled(tmp_path)
    (result,) = rowcast("run", folder / "a b.rcb", picture, "--json")["results"]
    assert result["label"] == "一"


def test_a_console_that_cannot_spell_a_label_gets_escapes(tmp_path):
    compiled(tmp_path)
    command = [sys.executable, "-m", "rowcast_tools", "run", "net.rcb", "one.png"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u4e00" in subprocess.check_output(command, env=environment)


def test_names_reach_a_board_as_text(tmp_path, new_board):
    board, name = new_board(), "'); raise SystemExit(\"\\x04 é"
    flow = dense(image(2, 2, 1).reshape(1, -1), 10)
    flow.tensor.name = name
    (tmp_path / f"{name}.tflite").write_bytes(flow.to_bytes())
    rowcast("deploy", f"{name}.tflite", "--labels", "labels.txt", "--port", board.port)
    bench = rowcast("bench", f"{name}.rcb", "--port", board.port, "--json")
    assert bench["layers"][-1]["name"] == name
    source = f"net = __import__('rowcast').load({name + '.rcb'!a})\n"
    assert execute(board, source + "for n in range(10): print(net.label(n))").splitlines() == LABELS
