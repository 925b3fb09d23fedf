"""Presents the host functions' results to people."""

from rich import box
from rich.table import Column, Table


def table(*headings: str, text_columns: int = 1) -> Table:
    """Text on the left, figures on the right."""
    columns = (
        Column(heading, justify="left" if index < text_columns else "right", overflow="fold")
        for index, heading in enumerate(headings)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def dimensions(shape: list[int]) -> str:
    return "x".join(map(str, shape))
