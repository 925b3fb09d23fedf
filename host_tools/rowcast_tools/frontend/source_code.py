"""Finds models and labels in C, C++ and Python source. The text is never compiled or run."""

from __future__ import annotations

import codecs
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from ..errors import RowcastError
from ..files import text_of
from .labels import parse_labels
from .limits import MAX_SOURCE_BYTES

SOURCE_SUFFIXES = (".h", ".hh", ".hpp", ".c", ".cc", ".cpp", ".cxx", ".inc", ".ino", ".py")
EON_ADVICE = (
    "an Edge Impulse model that the EON Compiler has turned into C++. "
    "On the Deployment page, choose OpenMV library, or turn the EON Compiler off."
)
_MAGIC = b"TFL3"
# No pattern here may fail late or go back, or a large file would take quadratic time.
_STRING = r"""(?:"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?)"""
_STRING_OR_COMMENT = re.compile(
    rf"({_STRING})|//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|#(?!if|else|elif|endif|define)[^\n]*+",
    re.DOTALL,
)
_CAST = re.compile(r"\((?:unsigned |signed )?(?:char|byte|u?int8_t)\)")
_LIST = re.compile(r"(?:\A|[{\[(])((?:[\s\\]*+[-\w]{1,12}+\s*+,){8})")
_LIST_END = re.compile(r"[}\])]|\Z")
_ITEM = re.compile(r"[^\s,\\]+")
_STRINGS = re.compile(rf"(?:b?{_STRING}[\s\\]*+)++", re.DOTALL)
_LABELS = re.compile(
    r"\b(?:ei_classifier_inferencing_categories\w{0,40}|kCategoryLabels)\s*+\[\w{0,40}\]\s*+=\s*+"
    rf"\{{((?:\s*+{_STRING}\s*+,?)*+)"
)
_EON = re.compile(r"\btensorData\s*+\[\]|\b(?:trained_model|tflite_learn_\w{1,40})_invoke\b")


class SourceCode:
    def __init__(self, data: bytes, place: str) -> None:
        if len(data) > MAX_SOURCE_BYTES:
            raise RowcastError(
                f"{place} is over the limit of {MAX_SOURCE_BYTES >> 20} MB for source code. "
                "Use a smaller model, or pass its .tflite file."
            )
        self._place = place
        # A comment leaves its line breaks, so that an error can name the line.
        self._text = _STRING_OR_COMMENT.sub(
            lambda found: found[1] or " " + "\n" * found[0].count("\n"), text_of(data)
        )

    @property
    def is_eon(self) -> bool:
        return bool(_EON.search(self._text))

    def models(self) -> list[bytes]:
        """The different TFLite models that it holds, as lists of numbers or as strings."""
        return list(dict.fromkeys([*self._lists(), *self._strings()]))

    def labels(self) -> list[str]:
        """The labels, under the names that Edge Impulse and Teachable Machine give them."""
        found = _LABELS.search(self._text)
        names = [_unescaped(each) for each in re.findall(_STRING, found[1])] if found else []
        return parse_labels(b"\n".join(names), self._place)

    def _lists(self) -> Iterator[bytes]:
        text, position = _CAST.sub("", self._text), 0
        while found := _LIST.search(text, position):
            position = found.end()
            if [_byte(each) for each in _ITEM.findall(found[1])[4:]] == list(_MAGIC):
                end = _LIST_END.search(text, position)
                assert end
                position = end.start()
                yield bytes(self._bytes(text, found.start(1), position))

    def _bytes(self, text: str, start: int, end: int) -> Iterator[int]:
        for item in _ITEM.finditer(text, start, end):
            if (value := _byte(item[0])) is None:
                line = text.count("\n", 0, item.start()) + 1
                raise RowcastError(
                    f"Line {line} of {self._place} has {item[0][:20]!a} among the model's bytes. "
                    "Copy the whole array again, with only numbers from 0 to 255 in it."
                )
            yield value

    def _strings(self) -> Iterator[bytes]:
        for run in _STRINGS.finditer(self._text):
            if len(run[0]) > 64:
                data = b"".join(map(_unescaped, re.findall(_STRING, run[0], re.DOTALL)))
                if data[4:8] == _MAGIC:
                    yield data


@lru_cache(maxsize=2048)
def _byte(item: str) -> int | None:
    digits = item.rstrip("uU")
    try:
        # As in C, a leading zero means octal.
        value = int(digits, 8 if digits.isdecimal() and digits[0] == "0" else 0)
    except ValueError:
        return None
    return value & 255 if -128 <= value <= 255 else None


def _unescaped(literal: str) -> bytes:
    """C's escapes are Python's, except for the question mark's."""
    inner = re.sub(r"(\\\\)|\\(\?)", r"\1\2", literal[1:-1]).encode()
    try:
        with warnings.catch_warnings(action="ignore"):
            return codecs.decode(inner, "unicode_escape").encode("latin-1")
    except UnicodeError:
        return inner
