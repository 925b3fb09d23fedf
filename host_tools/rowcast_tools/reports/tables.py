"""The tables, and the small pieces of text, that all reports share."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Column, Table


def table(*headings: str, text_columns: int = 1) -> Table:
    """Text on the left, figures on the right."""
    columns = (
        Column(heading, justify="left" if index < text_columns else "right", overflow="fold")
        for index, heading in enumerate(headings)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def dimensions(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def grid(lines: Mapping[str, str]) -> Table:
    """Headings on the left, each with its text on the right."""
    rows = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for line in lines.items():
        rows.add_row(*line)
    return rows
