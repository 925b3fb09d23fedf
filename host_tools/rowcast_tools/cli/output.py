"""How commands print: text or JSON on stdout, progress on stderr."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import click
from rich.console import Console, RenderableType

_JSON_WANTED = "rowcast.json"

# Without markup, users' names and labels print as they are.
_console = Console(markup=False, emoji=False, highlight=False)


def _remember(context: click.Context, _parameter: click.Parameter, value: bool) -> None:
    context.meta[_JSON_WANTED] = value


json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=_remember,
    help="Print one JSON object instead.",
)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(_JSON_WANTED))


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def show(outcome: object, *parts: RenderableType) -> None:
    """Prints the outcome under --json, and otherwise the parts, which say the same to a person."""
    if wants_json():
        print_json(outcome)
        return
    for part in parts:
        # Text is not wrapped, since it may hold a command or a path that the user will copy.
        (click.echo if isinstance(part, str) else _console.print)(part)


@contextmanager
def _bar(description: str) -> Iterator[Callable[[int, int], None]]:
    from rich.progress import Progress

    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `update(done, total)`. The bar shows only on a terminal.

    It appears with the first update, so that it does not hide a question to the user. It goes when
    it is full, so that another may show before any next stage.
    """
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(_bar(description)))

        def update(done: int, total: int) -> None:
            bar()(done, total)
            if done == total:
                stack.close()
                bar.cache_clear()

        yield update
