"""Fixtures that tests in several folders use, most of which run real MicroPython."""

import os
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")  # so that a helper's failed assert shows its values

from support import unix_port  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        metavar="PORT",
        help="run the board tests on this board, not on the unix port behind a pty",
    )


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    if config.getoption("device"):
        config.option.numprocesses = 0  # a board takes one connection at a time
    return (yield)


@pytest.fixture
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def unfolded(monkeypatch):
    """Each chain stays a node of its own, so that a report shows it apart."""
    monkeypatch.setattr("rowcast_tools.compiler.search.with_folds", lambda apart, _: apart)


@pytest.fixture
def micropython_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(unix_port.find().parent), prepend=os.pathsep)


def _stand_in(folder, **settings):
    program = unix_port.find()
    from support.pty_board import PtyBoard  # after the skip, since Windows has no pty module

    return PtyBoard(program, folder, **settings)


@pytest.fixture
def new_board(tmp_path_factory):
    """Makes blank stand-in boards, for what a test should not do to a real one."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            _stand_in(tmp_path_factory.mktemp("board"), **settings)
        )


@pytest.fixture(scope="session")
def port(request, tmp_path_factory):
    """The board under test, with the runtime flashed."""
    from rowcast_tools.device import flash_runtime

    with ExitStack() as stack:
        name = request.config.getoption("device")
        name = name or stack.enter_context(_stand_in(tmp_path_factory.mktemp("board"))).port
        flash_runtime(name)
        yield name


@pytest.fixture
def bench(port, tmp_path):
    from support.bench import Bench

    return Bench(port, tmp_path)
