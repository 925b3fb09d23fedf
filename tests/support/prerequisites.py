"""What happens to a test when a tool that it needs is not installed."""

import os

import pytest


def missing(what, remedy):
    """Skips the test and names the missing tool. CI must have every tool, so there it fails."""
    message = f"{what} is missing: {remedy}"
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)
