"""Runs the `rowcast` command inside the test's own process."""

import json

from click.testing import CliRunner

import rowcast_tools
from rowcast_tools.cli import main

DIGITS = rowcast_tools.__path__[0] + "/data/digits.tflite"


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def rowcast(*arguments, status=0):
    """Returns the command's stdout, parsed if it is JSON, or its stderr if it is meant to fail."""
    result = invoke(*arguments)
    assert result.exit_code == status, result.output
    if status:
        return result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def refusal(*arguments):
    """Returns the error message of a command that must fail before it prints anything else."""
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr
