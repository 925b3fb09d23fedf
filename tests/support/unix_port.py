"""Finds MicroPython's unix port, or installs it from conda-forge."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from support.prerequisites import missing

VERSION = "1.29"


def find():
    """Returns the path of `micropython`."""
    program = shutil.which("micropython")
    if program:
        return Path(program).absolute()
    program, problem = _from_conda_forge()
    if problem:
        missing(
            "MicroPython's unix port",
            f"put `micropython` on PATH, or let micromamba or conda install it ({problem})",
        )
    return program


@cache
def _from_conda_forge():
    """Installs the program, and returns its path and any error from the installer."""
    if os.name != "posix":
        return None, "it needs Linux or macOS"
    import fcntl

    cache_folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rowcast"
    cache_folder.mkdir(parents=True, exist_ok=True)
    prefix = cache_folder / f"micropython-{VERSION}"
    program = prefix / "bin" / "micropython"
    # Each of pytest-xdist's workers gets here at about the same time.
    with open(cache_folder / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return program, None if program.is_file() else _install(prefix)


def _install(prefix):
    installer = shutil.which("micromamba") or shutil.which("conda")
    if not installer:
        return "neither is on PATH"
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", prefix]
    command += ["--override-channels", "--channel", "conda-forge", f"micropython={VERSION}"]
    process = subprocess.run(command, capture_output=True, text=True)
    return f"it failed: {process.stderr[-500:]}" if process.returncode else None
