"""Runs the `rowcast` command inside the test's own process."""

import json

from click.testing import CliRunner

import rowcast_tools
from rowcast_tools.cli import main

DIGITS = rowcast_tools.__path__[0] + "/data/digits.tflite"


def rowcast(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def refusal(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr
