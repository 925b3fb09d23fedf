"""The manual's commands and examples run as printed, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from PIL import Image

import rowcast_tools
from rowcast_tools.cli import main
from support import sounds

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
DATA = files("rowcast_tools") / "data"
NAMES = [page.relative_to(ROOT).as_posix() for page in PAGES]
each_page = pytest.mark.parametrize("page", PAGES, ids=NAMES)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def furnish(folder):
    """The files that the manual asks its reader to bring."""
    shutil.copy(DATA / "digits.tflite", folder / "model.tflite")
    shutil.copy(DATA / "digits.txt", folder / "labels.txt")
    labels = (DATA / "digits.txt").read_text().split()
    with np.load(DATA / "digits_frames.npz") as digits:
        for number, (frame, label) in enumerate(
            zip(digits["frames"], digits["labels"], strict=True)
        ):
            picture = Image.fromarray(frame.reshape(28, 28))
            (folder / "photos" / labels[label]).mkdir(parents=True, exist_ok=True)
            picture.save(folder / "photos" / labels[label] / f"{number}.png")
    picture.save(folder / "photo.png")
    (folder / "frame.raw").write_bytes(picture.tobytes())
    (folder / "wake.tflite").write_bytes(sounds.streaming().to_bytes())
    soundfile.write(folder / "clip.wav", sounds.hard_sound(0), sounds.RATE)


@each_page
def test_examples_run(page, tmp_path, monkeypatch, request):
    commands = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    furnish(tmp_path)
    monkeypatch.chdir(tmp_path)
    if any("micropython" in line for line in commands):
        request.getfixturevalue("micropython_on_path")
    port = ""
    if re.search(r"\bPORT\b", "".join(commands + blocks(page, "python"))):
        port = request.getfixturevalue("new_board")().port

    def with_port(text):
        return re.sub(r"\bPORT\b", port, text)

    for line in commands:
        program, *arguments = shlex.split(with_port(line), comments=True) or [None]
        if program == "rowcast":
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
        elif program:
            python = [sys.executable] if program == "python" else [sys.executable, "-m", program]
            subprocess.run([*python, *arguments], check=True)
    if examples := blocks(page, "python"):
        script = tmp_path / "examples.py"
        script.write_text(with_port("\n".join(examples)), "utf-8")
        subprocess.run([sys.executable, script], check=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [name for name in NAMES[1:] if f"({name})" not in readme] == []


def test_the_reference_names_every_command_function_and_option():
    commands = (ROOT / "docs/reference/commands.md").read_text("utf-8")
    options = [option.opts[-1] for option in main.commands["compile"].params[1:]]
    names = [*(f"rowcast {name}" for name in main.commands), *options]
    assert [name for name in names if f"`{name}" not in commands] == []
    reference = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    assert [name for name in dir(rowcast_tools) if f"`{name}" not in reference] == []
