"""What pip builds from the repository works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.prerequisites import missing

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("boards", "firmware", "host_tools", "pyproject.toml", "README.md", ".gitignore")


def run(*command, cwd=None, **variables):
    process = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources as they are now, committed."""
    if not shutil.which("git"):
        missing("git", "install it")
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", folder)
    git = ("git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}")
    run(*git, "add", *SOURCES, cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Sources")
    return folder


@pytest.mark.parametrize("form", ["wheel", "git URL"])
def test_an_installed_copy_runs_the_demo_and_deploys(tmp_path, repository, new_board, form):
    pip, alone = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    source = f"git+{repository.as_uri()}"
    if form == "wheel":
        run(*pip, "wheel", *alone, "--no-cache-dir", "-w", tmp_path, source)
        (source,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env"})
    # The dependencies are borrowed. Their folder's own .pth files, and so the checkout, are not.
    borrowed = {str(folder) for folder in map(Path, sys.path) if folder.name == "site-packages"}
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(borrowed))
    scripts = Path(paths["scripts"])
    run(*pip, "--python", scripts / "python", "install", "--ignore-installed", *alone, source)

    def rowcast(*arguments):
        # A file opened in the locale's encoding would be misread on Windows.
        variables = {"PYTHONWARNDEFAULTENCODING": "1", "PYTHONWARNINGS": "error::EncodingWarning"}
        return json.loads(run(scripts / "rowcast", *arguments, "--json", cwd=tmp_path, **variables))

    where = "import rowcast_tools; print(rowcast_tools.__path__[0])"
    package = Path(run(scripts / "python", "-c", where, cwd=tmp_path).strip())
    assert package.is_relative_to(tmp_path)
    results = rowcast("demo")["results"]
    assert results and all(each["label"] == each["truth"] for each in results)
    rowcast("new", "--camera", "ov7670-yuv")
    outcome = rowcast("deploy", package / "data/digits.tflite", "--port", new_board().port)
    assert outcome["self_tested"]
