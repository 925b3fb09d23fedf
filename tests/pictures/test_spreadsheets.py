"""Samples from CSV, for calibration, `eval` and `run`."""

import json

import numpy as np
import pytest

from model_making.flow import Flow
from rowcast_tools import Options, RowcastError, compile_model, evaluate_bundle
from rowcast_tools.pictures.spreadsheets import MAX_SPREADSHEET_BYTES, read_spreadsheet
from support.command_line import invoke
from support.model_forms import in_floats

VALUES = [[1013.25, -0.5, 3], [998, 0.125, 4]]


def read(tmp_path, text, shape=(1, 3), encoding="utf-8"):
    (tmp_path / "data.csv").write_bytes(text.encode(encoding))
    return read_spreadsheet(tmp_path / "data.csv", shape)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("1013.25,-0.5,3,a\n998,.125,4,b", "utf-8"),
        ("Run 3;;;\r\n\r\np;°C;n;Label\r\n1.013,25;-0,5;3;a\r\n;;;\r\n998;0,125;4;b\r\n", "cp1252"),
        ("p\tt\tn\tkind\n1013.25\t\u22120.5\t3\ta\n998\t1.25E-01\t4\tb\n", "utf-16"),
        ('sep=,\nclass,p,t,n,,\na,"1,013.25",-0.5,3,,\n b , 998 , 0.125 , 4 ,,\n', "utf-8-sig"),
        (",timestamp,p,t,n,label\r0,10,1013.25,-0.5,3,a\r1,20,998,0.125,4,b\r", "utf-8"),
        ("Ready\np,t,n,label\n1013.25,-0.5,3,a\nReady\np,t,n,label\n998,0.125,4,b\n", "utf-8"),
        ("2024-01-02 10:00,1013.25,-0.5,3,a\n2024-01-02 10:01,998,0.125,4,b\nTotal,9,9,9", "utf-8"),
    ],
    ids=range(7),
)
def test_each_way_of_saving_gives_the_same_samples(tmp_path, text, encoding):
    sheet = read(tmp_path, text, encoding=encoding)
    assert (sheet.samples[:, 0].tolist(), sheet.labels) == (VALUES, ["a", "b"])


def test_rows_in_succession_fill_a_window_within_one_label(tmp_path):
    rows = [f"{n},{-n},{'aaaabbb'[n]}" for n in range(7)]
    text = "x,y,label\n" + "\n".join(rows)
    sheet = read(tmp_path, text, (1, 3, 2))
    assert (sheet.lines, sheet.labels) == ([2, 6], ["a", "b"])
    assert sheet.samples[1, 0].tolist() == [[4, -4], [5, -5], [6, -6]]
    assert read(tmp_path, text, (1, 6)).samples[1, 0].tolist() == [4, -4, 5, -5, 6, -6]
    assert read(tmp_path, text, (1, 2, 3)).samples[1, 0].tolist() == [[4, 5, 6], [-4, -5, -6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b;c\n1,234;2;3\n", "line 2 has '1,234' in column 'a', whose comma may mark"),
        ("a,b,c\n1,2,3\n1,,3\n4,5,6\n", "line 3 has '' in column 'b'"),
        ("a,b,c\n1,2,3\n,2,3\n4,5,6\n", "line 3 has '' in column 'a'"),
        ("a,b,c\n1,2,3\n1,nan,3\n", "line 3 has 'nan'"),
        ("a,b,c\n1,2,3%\n", "line 2 has '3%'"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2,5,3\n", "line 4 has 4 cells"),
        ("1,2,3,0\n4,5,6,1\n", "4 columns of values.*`label`"),
        ("a\n1\n2\n", "takes 3 of them in succession"),
        ("a,b,c\n", "no row of numbers"),
        ("\n", "empty"),
    ],
    ids=range(10),
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(RowcastError, match=message):
        read(tmp_path, text)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "data.csv", "wb") as file:
        file.truncate(MAX_SPREADSHEET_BYTES + 1)
    with pytest.raises(RowcastError, match="limit of 32 MB"):
        read_spreadsheet(tmp_path / "data.csv", (1, 3))


@pytest.mark.parametrize("is_float", [False, True])
def test_calibrating_scoring_and_running(tmp_path, is_float):
    """The model says which reading is larger. One row is labelled wrongly."""
    rows = np.array([[0.9, 0.1], [0.7, 0.3], [0.2, 0.6], [0.1, 0.8], [1, 0]])
    last = Flow.start(rows[:, None]).dense(np.eye(2), weight_scale=1 / 127)
    (tmp_path / "net.tflite").write_bytes((in_floats(last) if is_float else last).to_bytes())
    (data := tmp_path / "data").mkdir()
    for name, part in (("left.csv", rows[:2]), ("right.7f3a.csv", rows[2:])):
        np.savetxt(data / name, part, delimiter=",", header="a,b")
    options = Options(calibrate=data, labels=["left", "right"], board="unix", accept_poor=True)
    report = compile_model(tmp_path / "net.tflite", bundle := tmp_path / "net.rcb", options)
    if is_float:
        assert report["quantization"]["accuracy"]["quantized"] == 0.8
    (mistake,) = evaluate_bundle(bundle, data)["mistakes"]
    assert mistake["input"].endswith("right.7f3a.csv:4")
    (table := tmp_path / "all.csv").write_text("a,b,label\n0.9,0.1,0\n0.2,0.6,1.0\n")
    assert evaluate_bundle(bundle, table)["accuracy"] == 1
    results = json.loads(invoke("run", bundle, table, "--json").stdout)["results"]
    assert [each["label"] for each in results] == ["left", "right"]
    table.write_text("a,b,label\n230,20,up\n")
    with pytest.raises(RowcastError, match="is 'up'" if is_float else "Scale them as in training"):
        evaluate_bundle(bundle, table)
