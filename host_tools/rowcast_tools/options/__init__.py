"""What a user can ask of the compiler. Each stage takes only its own group of options."""

from __future__ import annotations

from dataclasses import dataclass, fields

from ..errors import RowcastError
from .camera import CameraOptions
from .declaration import flag_of
from .decoding import DecodingOptions
from .identity import IdentityOptions
from .model import ModelOptions
from .planning import PlanningOptions
from .tailoring import TailoringOptions
from .target import TargetOptions


@dataclass(frozen=True, kw_only=True)
class Options(
    IdentityOptions,
    CameraOptions,
    ModelOptions,
    TailoringOptions,
    DecodingOptions,
    PlanningOptions,
    TargetOptions,
):
    """Each field is the `rowcast compile` option of the same name."""

    def __post_init__(self) -> None:
        for field in fields(self):
            choices = field.metadata["choices"]
            if choices and getattr(self, field.name) not in (*choices, field.default):
                raise RowcastError(f"{flag_of(field.name)} must be one of {', '.join(choices)}.")
