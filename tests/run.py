"""The one test command: installs the project in .venv, then lints, checks types and tests.

Its arguments go to pytest.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def passes(*arguments):
    print("$", *arguments, flush=True)
    return subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode == 0


def install():
    """Skips pip while pyproject.toml is as it was at the last install."""
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    stamp = ENVIRONMENT / "installed.sha256"
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    if not passes("pip", "install", "--quiet", "--editable", ".[test]"):
        sys.exit(f"The install failed. See pip's message, or remove {ENVIRONMENT} and try again.")
    stamp.write_text(digest)


def main():
    # Containers often set this, and then each process that a test starts compiles Rowcast again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    install()
    arguments = sys.argv[1:]
    if "--device" in arguments[:-1]:
        # Before it knows this option, pytest would take a port like /dev/ttyACM0 for a test path.
        at = arguments.index("--device")
        arguments[at : at + 2] = ["=".join(arguments[at : at + 2])]
    checks = (
        ("ruff", "check"),
        ("ruff", "format", "--check"),
        ("mypy",),
        ("pytest", "-n", "2", *arguments),
    )
    failed = [" ".join(check) for check in checks if not passes(*check)]
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
