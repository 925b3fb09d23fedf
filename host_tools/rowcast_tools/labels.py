"""Class names, from a text file with one per line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .errors import RowcastError
from .graph import Graph


def read_labels(path: str | Path) -> list[str]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RowcastError(
            f"Cannot read the labels in {path}: {error.strerror}. Check the path."
        ) from None
    except UnicodeError:
        raise RowcastError(f"The labels in {path} are not UTF-8. Save the file as UTF-8.") from None
    return [line.strip() for line in text.split("\n") if line.strip()]


def labels_for(graph: Graph, given: str | Path | Sequence[str]) -> list[str]:
    labels = read_labels(given) if isinstance(given, (str, Path)) else given
    classes = [port.shape[-1] for port in graph.outputs]
    if len(labels) not in classes:
        raise RowcastError(
            f"There are {len(labels)} labels, but the model has "
            f"{' or '.join(map(str, dict.fromkeys(classes)))} classes. "
            "Give one label per line for each class, in the model's order."
        )
    return [label.replace("\n", " ") for label in labels]
