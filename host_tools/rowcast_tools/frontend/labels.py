"""Class names, from a text file with one per line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..errors import RowcastError
from ..ir.graph import Graph, Port

_MAX_BYTES = 4 << 20
_BOX_FIELDS = 4  # Most detectors add a fifth field, which scores whether there is an object.


def read_labels(path: str | Path) -> list[str]:
    try:
        with Path(path).open("rb") as file:
            return parse_labels(file.read(_MAX_BYTES + 1), str(path))
    except OSError as error:
        raise RowcastError(
            f"Cannot read the labels in {path}: {error.strerror}. Check the path."
        ) from None


def parse_labels(data: bytes, place: str) -> list[str]:
    if len(data) > _MAX_BYTES:
        raise RowcastError(f"{place} is over {_MAX_BYTES >> 20} MB. Give a file of class names.")
    text = data.decode("utf-8-sig", errors="replace")
    # UTF-16 text is often valid UTF-8, with a NUL beside each letter.
    if "\ufffd" in text or "\0" in text:
        raise RowcastError(f"The labels in {place} are not UTF-8. Save the file as UTF-8.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def class_counts(graph: Graph) -> list[int]:
    return [port.size(port.axes.classes) for port in graph.outputs]


def _suits(port: Port, count: int) -> bool:
    """Whether the output can hold that many classes, alone or among the fields of boxes."""
    if count in (port.size(port.axes.classes), port.size(port.axes.channels)):
        return True
    sizes = [size for size in port.shape if size > 1]
    if len(sizes) < 2 or not count:
        return False
    if port.axes.rows is None or port.axes.columns is None:
        # A list of SSD's scores may open with the background's, which has no label.
        return any(count + more in sizes for more in (1, _BOX_FIELDS, _BOX_FIELDS + 1))
    return port.size(port.axes.channels) % (count + _BOX_FIELDS + 1) == 0


def suit(graph: Graph, labels: Sequence[str]) -> bool:
    return any(_suits(port, len(labels)) for port in graph.outputs)


def labels_for(graph: Graph, given: str | Path | Sequence[str]) -> list[str]:
    if given == "none":
        return []
    labels = read_labels(given) if isinstance(given, (str, Path)) else given
    classes = class_counts(graph)
    if not suit(graph, labels):
        raise RowcastError(
            f"There are {len(labels)} labels, but the model has "
            f"{' or '.join(map(str, dict.fromkeys(classes)))} classes. "
            "Give --labels a file with one line for each class, in the model's order."
        )
    return [label.replace("\n", " ") for label in labels]
