import subprocess
import sys
from dataclasses import fields

from click.testing import CliRunner

from rowcast_tools import Options
from rowcast_tools.cli import main
from rowcast_tools.options.declaration import flag_of


def sections_of(*command):
    """The first word of each entry in the help, under its heading."""
    sections = {}
    for block in CliRunner().invoke(main, [*command, "--help"]).output.split("\n\n"):
        heading, *lines = block.splitlines()
        sections[heading] = [line.split()[0] for line in lines if line[2] != " "]
    return sections


def test_every_command_is_listed_once_under_a_task():
    sections = sections_of()
    listed = [name for names in sections.values() for name in names if name in main.commands]
    assert sorted(listed) == sorted(main.commands)
    assert "deploy" in sections["Put it on a board:"]


def test_every_option_of_compile_is_listed_once_under_a_heading():
    sections = sections_of("compile")
    del sections["Options:"]
    listed = [flag for flags in sections.values() for flag in flags if flag.startswith("--")]
    assert sorted(listed) == sorted(flag_of(field.name) for field in fields(Options))


def test_help_loads_no_slow_library():
    program = "import sys, rowcast_tools.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "PIL", "mpremote", "unicorn"} & set(loaded)
