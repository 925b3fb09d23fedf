"""From pixel values to the model's: contrast curves, and the normalisation it was trained with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..errors import RowcastError
from ..ir.ops.pixels import levels
from ..ir.program import OwnPixels
from ..ir.tensors import Int8Array, Tensor
from ..options.numbers import parse_numbers, parse_range
from ..options.shared import PixelOptions

Pixels = TypeVar("Pixels", bound=PixelOptions)
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (-128, 127))
_PIXELS = np.arange(256)
_FEWEST_LEVELS = 16
ASK_FOR_RANGE = (
    "Say how it was trained: --pixel-range 0,1 or -1,1 or 0,255, "
    "with --mean and --std if it had them."
)


@dataclass(frozen=True)
class Normalisation:
    """Black to white become `pixel_range`; then subtract `mean`, and divide by `std`."""

    pixel_range: tuple[float, float]
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)

    def reals(self, pixels: NDArray[np.integer]) -> NDArray[np.float64]:
        """The last axis is the channel."""
        low, high = self.pixel_range
        return np.asarray((low + pixels * ((high - low) / 255) - self.mean) / self.std)

    def tables(self, tensor: Tensor) -> Int8Array:
        """For each channel, or for all alike, the model's int8 value for each pixel value."""
        reals = self.reals(_PIXELS[:, None]).T
        if all(_spans(tensor, each[0], each[-1]) for each in reals):
            return levels(_PIXELS)[None]
        steps = np.rint(reals / tensor.scale) + tensor.zero_point
        return np.asarray(steps.clip(-128, 127), np.int8)

    def __str__(self) -> str:
        text = "{:g} to {:g}".format(*self.pixel_range)
        for name, values, neutral in (("less", self.mean, 0), ("over", self.std, 1)):
            if set(values) != {neutral}:
                text += f", {name} {'/'.join(f'{each:g}' for each in values)}"
        return text


def _limits(tensor: Tensor) -> tuple[float, float]:
    return tensor.scale * (-128 - tensor.zero_point), tensor.scale * (127 - tensor.zero_point)


def _spans(tensor: Tensor, black: float, white: float) -> bool:
    """Whether the 256 pixel values are the tensor's 256 levels."""
    low, high = _limits(tensor)
    return max(abs(low - black), abs(high - white)) <= 1.01 * tensor.scale


def with_own_pixels(options: Pixels, own: OwnPixels | None) -> Pixels:
    """Fills in what the model's metadata says, unless the options give a normalisation."""
    if own is None or any(x is not None for x in (options.pixel_range, options.mean, options.std)):
        return options
    order = "bgr" if own.is_bgr else options.channel_order
    return replace(
        options, pixel_range=own.pixel_range, mean=own.mean, std=own.std, channel_order=order
    )


def stated_normalisation(options: PixelOptions, channels: int) -> Normalisation | None:
    """The normalisation that the options give, or None if they give none."""
    if options.pixel_range is None and options.mean is None and options.std is None:
        return None
    mean, std = (
        (neutral,) if value is None else parse_numbers(value, flag, (1, channels), example)
        for value, flag, neutral, example in (
            (options.mean, "--mean", 0, "0.5, or one number per channel"),
            (options.std, "--std", 1, "0.25, or one number per channel"),
        )
    )
    if min(std) <= 0:
        raise RowcastError("--std must be above zero. Give the deviation used in training.")
    if options.pixel_range is not None:
        return Normalisation(parse_range(options.pixel_range, "--pixel-range", "0,1"), mean, std)
    # A mean or a deviation above 1 cannot be of pixels that end at 1.
    return Normalisation((0, 255 if max(*mean, *std) > 1 else 1), mean, std)


def normalisation_of(options: PixelOptions, tensor: Tensor) -> Normalisation | None:
    """Without options, it is guessed if the input is quantised for one of the usual ranges."""
    stated = stated_normalisation(options, tensor.shape.channels)
    if stated is None:
        usual = [each for each in _USUAL_RANGES if _spans(tensor, *each)]
        return Normalisation(usual[0]) if usual else None
    if min(len(set(table.tolist())) for table in stated.tables(tensor)) < _FEWEST_LEVELS:
        raise RowcastError(
            f"Pixels from {stated} would reach the model as almost one value, since "
            f"{describe_limits(tensor)}. {ASK_FOR_RANGE}"
        )
    return stated


def describe_limits(tensor: Tensor) -> str:
    return "its input is quantised for {:.3g} to {:.3g}".format(*_limits(tensor))


def contrast_curve(contrast: str | Sequence[int]) -> NDArray[np.int64]:
    """The value that each pixel value becomes. A curve's points are evenly spaced."""
    kind, _, text = contrast.partition(":") if isinstance(contrast, str) else ("curve", "", "")
    if kind == "gamma":
        (gamma,) = parse_numbers(text, "--contrast gamma", (1,), "gamma:2.2")
        if not 0.01 <= gamma <= 100:
            raise RowcastError("--contrast gamma must be 0.01 to 100. Above 1 brightens.")
        curve = 255 * (_PIXELS / 255) ** (1 / gamma)
    elif kind == "levels":
        ends = parse_range(text, "--contrast levels", "levels:16,235")
        curve = np.interp(_PIXELS, ends, (0, 255))
    elif kind == "curve":
        points = parse_numbers(text or contrast, "--contrast", range(2, 257), "curve:0,160,255")
        if min(points) < 0 or max(points) > 255:
            raise RowcastError("--contrast curve needs values from 0 to 255. Scale them so.")
        curve = np.interp(_PIXELS, np.linspace(0, 255, len(points)), points)
    else:
        raise RowcastError(
            f"--contrast cannot be {contrast}. Use auto, gamma:2.2, levels:16,235 or "
            "curve:0,160,255."
        )
    return np.asarray(np.rint(curve), np.int64)
