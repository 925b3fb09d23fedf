"""Gives up an old copy before the new one is whole, when both do not fit and the user agrees."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..errors import RowcastError

# Takes a question, and returns the user's answer.
Confirm = Callable[[str], bool]

_REASSURANCE = re.compile(r", (so|and) nothing was replaced|Nothing was replaced; ")


class Overwriting:
    """It lasts for a whole command, which may make several attempts."""

    def __init__(self, confirm: Confirm | None = None) -> None:
        self._confirm = confirm
        self.lost: list[str] = []

    def ask(self, paths: Sequence[str], shortage: RowcastError) -> None:
        """Raises that error, with this way round it, unless those paths may go."""
        old = " and ".join(paths)
        question = (
            f"The old and the new copy do not both fit. Remove the board's {old} first? "
            "If the transfer or the self-test then fails, the board has no working network."
        )
        if not (self._confirm and self._confirm(question)):
            shortage.args = (f"{shortage} Or add --overwrite, which removes the old {old} first.",)
            raise shortage
        self.lost += paths

    @contextmanager
    def admitting(self) -> Iterator[None]:
        """Corrects any error that would claim that the board is as it was."""
        try:
            yield
        except RowcastError as error:
            if self.lost:
                gone = f"The old {' and '.join(self.lost)} had already been removed, to make room."
                error.args = (f"{_REASSURANCE.sub('', str(error))} {gone}",)
            raise
