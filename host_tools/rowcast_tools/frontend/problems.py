"""Reasons why a model cannot run, gathered so that the user sees them all at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..errors import RowcastError

EXPORT_AGAIN = "The file is damaged or its exporter is faulty: export the model again."
REQUANTIZE = "Quantise the model again with TFLite's standard int8 scheme and real samples."
_PLACES_SHOWN = 3


class Problem(RowcastError):
    """One cause, with its remedy. Whoever catches it knows where in the model it arose."""

    def __init__(self, cause: str, remedy: str = EXPORT_AGAIN) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.cause = cause
        self.remedy = remedy


class Finding(NamedTuple):
    node: str
    cause: str
    remedy: str


class ModelError(RowcastError):
    """A model cannot run. `findings` holds every reason, and the message sums them up."""

    def __init__(self, message: str, findings: list[Finding]) -> None:
        super().__init__(message)
        self.findings = findings


class Problems:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], list[str]] = {}
        self.advice = ""  # about the model as a whole, and printed last

    def add(self, problem: Problem, place: str) -> None:
        self._places.setdefault((problem.cause, problem.remedy), []).append(place)

    @contextmanager
    def noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            self.add(problem, place)

    def __len__(self) -> int:
        return sum(map(len, self._places.values()))

    @property
    def findings(self) -> list[Finding]:
        return [Finding(at, *problem) for problem, places in self._places.items() for at in places]

    def error(self, model_name: str) -> ModelError:
        lines = [f"Cannot import {model_name}:"]
        for (cause, remedy), places in self._places.items():
            hidden = len(places) - _PLACES_SHOWN
            where = ", ".join(places[:_PLACES_SHOWN]) + f" and {hidden} more" * (hidden > 0)
            lines += [f"- {cause} ({where}).", f"  {remedy}"]
        return ModelError("\n".join([*lines, self.advice]).rstrip(), self.findings)


def printable(text: str | bytes) -> str:
    """Escapes control characters, because names from a model are printed to the terminal."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    return text if text.isprintable() else ascii(text)[1:-1]
