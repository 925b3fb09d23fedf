"""A bundle's name and version, as the host and a board read them."""

import zipfile

import pytest

import rowcast
from rowcast.identity import identity_of
from rowcast_tools import Options, compile_model
from rowcast_tools.bundle.container import inspect_bundle
from rowcast_tools.errors import RowcastError
from support.bundles import build
from support.deploying import large_model
from support.released_bundles import FOLDER

MODEL = large_model(2)


def test_the_defaults_depend_on_nothing_but_the_file(tmp_path):
    first, second = (build(tmp_path, MODEL, name).path for name in ("a.b.rcb", "c.rcb"))
    other = build(tmp_path, MODEL, labels=["x", "y"]).path
    assert first.read_bytes() == second.read_bytes()
    name, version = identity_of(str(first))
    assert (name, identity_of(str(second))) == ("a.b", ("c", version))
    assert identity_of(first.read_bytes()) == ("", version)
    assert identity_of(str(other))[1] != version


@pytest.mark.parametrize("board", ["pico", "esp32s3"])
def test_the_longest_text_comes_back_as_it_was_given(tmp_path, board):
    name, version = " é'\"" + "n" * 115, "v" * 119 + " "
    path = tmp_path / "net.rcb"
    (tmp_path / "model.tflite").write_bytes(MODEL)
    options = Options(board=board, weights="mapped", name=name, version=version)
    report = compile_model(tmp_path / "model.tflite", path, options)
    assert (report["name"], report["version"]) == identity_of(str(path)) == (name, version)
    assert identity_of(path.read_bytes()) == (name, version)


@pytest.mark.parametrize("text", ["", "two\nlines", "\x1b[2J", "é" * 61, "\udcff", 3])
def test_unsuitable_text_is_refused(tmp_path, text):
    with pytest.raises(RowcastError, match="--version must be one line"):
        build(tmp_path, MODEL, version=text)


def test_a_bundle_of_format_1_has_the_defaults(tmp_path):
    data = (zipfile.Path(FOLDER / "format1.zip") / "native pico.rcb").read_bytes()
    (tmp_path / "old.rcb").write_bytes(data)
    report = inspect_bundle(tmp_path / "old.rcb")
    assert (report["name"], report["version"]) == ("old", data[15:11:-1].hex())


def test_damage_to_what_is_read_is_noticed(tmp_path):
    data = build(tmp_path, MODEL, version="1.2").path.read_bytes()
    for at in (0, 5, *range(8, 96)):
        with pytest.raises(rowcast.Error):
            identity_of(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])
        with pytest.raises(rowcast.Error):
            identity_of(data[:at])
    with pytest.raises(rowcast.Error, match="cannot open"):
        identity_of(str(tmp_path / "missing.rcb"))
