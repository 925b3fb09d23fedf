"""Draws a model, every option of `compile`, and a way to deliver frames, all together.

To add an option, give it a line in DRAWS. If it changes the answer, teach that to
mixed_reference.py or mixed_camera.py. If it cannot go with another, add a line to REFUSALS.
"""

import random
from dataclasses import fields, replace
from types import SimpleNamespace

from rowcast_tools import Options, load_board
from support.mixed_models import CLASS_HEADS, MAP_HEADS, Recipe, draw_layers, draw_size

# The options that are not drawn, and why.
EXEMPT = {
    "anchors": "It is for YOLO heads, and only the decoder reads it.",
    "anchor_units": "It goes with --anchors.",
    "score_output": "It is for landmark lists, and only the decoder reads it.",
    "decode": "Each decoder needs its own head, so the test itself stores one for half the maps.",
    "calibrate": "It is for float models, which TFLite Micro cannot judge bit for bit.",
    "accept_poor": "It goes with --calibrate.",
    "microphone": "It needs a model of sound, so mixed_sound.py draws it, with the rest.",
    "hop_ms": "It goes with --microphone.",
    "wake_manifest": "It goes with --microphone.",
    "box_fractions": "It is for float YOLO models.",
    "input_shape": "It settles a file's symbolic dimensions, and no later stage sees it.",
}

THERMAL = ("int16", "uint16", "float32")
_YUV = ("yuyv", "yvyu", "uyvy")
_GRAY_OR_RGB = ("gray", "rgb565be", "rgb565le", "rgb888", "bgr888")
_BAYER = ("bayer-rggb", "bayer-grbg", "bayer-gbrg", "bayer-bggr")
_BOARDS = ("pico", "pico", "esp32s3", "pico2", "pico2-riscv", "esp32", "unix")
_CONTRASTS = ("auto",) * 4 + ("gamma:2.2", "levels:30,200", "curve:0,160,255")
_FIELDS = {field.name: field for field in fields(Options)}


class Case(SimpleNamespace):
    """It has an attribute for each of DRAWS. An option of None is left to its default."""

    @property
    def options(self):
        drawn = vars(self).items()
        return {name: value for name, value in drawn if name in _FIELDS and value is not None}

    @property
    def wanted_size(self):
        return tuple(map(int, self.input_size.split("x"))) if self.input_size else self.size

    @property
    def gives_maps(self):
        return self.head in MAP_HEADS or bool(self.output_tensor)

    @property
    def endless(self):
        return self.source == "endless"


def draw_case(seed):
    """Each draw has a generator of its own, so a new one leaves the others as they were."""
    case = Case(seed=seed)
    for name, draw in DRAWS.items():
        setattr(case, name, draw(Dice(f"{seed} {name}"), case))
    return case


class Dice(random.Random):
    def maybe(self, chance, *values, when=True):
        """Returns one of the values with that chance, and otherwise None."""
        return self.choice(values) if when and self.random() < chance else None

    def slips(self):
        """Now and then, a draw asks for what must be refused."""
        return self.random() < 0.02

    def box(self, width, height, least=1):
        sides = [self.randint(least, side) for side in (width, height)]
        corner = [self.randint(0, width - sides[0]), self.randint(0, height - sides[1])]
        return ",".join(map(str, corner + sides))


def _format(dice, case):
    if not case.has_camera:
        return None
    if case.warp and not dice.slips():
        name = dice.choice(_GRAY_OR_RGB + _YUV * (case.channels == 1))
    else:
        name = dice.choice(dice.choice([_GRAY_OR_RGB, _GRAY_OR_RGB, _YUV, _YUV, _BAYER, THERMAL]))
    return dice.maybe(0.2, "jpeg", when=name in _GRAY_OR_RGB + _YUV) or name


def _frame_size(dice, case):
    """Frames of the model's own size take short cuts, so they are drawn often."""
    width, height = dice.maybe(0.2, case.wanted_size) or (dice.randint(6, 40), dice.randint(6, 28))
    if case.is_jpeg:  # Larger frames are decoded at a smaller scale.
        width, height = (side * dice.choice([1, 2]) for side in (width, height))
    return width + width % 2 * (case.format in _YUV), height


def _quantization(dice, case):
    if not (case.pixel_range or case.mean or case.std):
        return dice.choice([(1 / 255, -128), (2 / 255, -1), (1.0, -128)])
    return dice.uniform(0.012, 0.02), dice.randint(-40, 10)


def _per_channel(dice, case, low, high):
    numbers = [round(dice.uniform(low, high), 3) for _ in range(dice.choice([1, case.channels]))]
    return dice.maybe(0.25, numbers, when=case.camera)


def _border(dice, case):
    # A warp keeps its border in the camera's format, and RGB565 has no exact grey.
    greys = () if case.warp and "565" in case.format else (85,)
    return dice.maybe(0.6, 255, *greys, *["edge"] * bool(case.warp), when=case.camera)


def _layers_to_keep(dice, case, chance, *others):
    """With --output-tensor, the later layers are gone."""
    names = [*(case.output_tensor or case.recipe.build().inner), *others]
    names += ["camera"] * bool(case.camera)
    return dice.maybe(chance, (dice.choice(names),), when=not case.endless)


def _output_tensor(dice, case):
    names = list(case.recipe.build().inner)
    return dice.maybe(0.08, tuple(dice.sample(names, min(2, len(names)))), when=not case.endless)


def _method(dice, case):
    if case.weighty:
        return "page"
    return dice.maybe(0.3, "band", "band" if case.endless else "page", when=not case.tight)


def _rings(dice, case):
    heights = ["layer", "layer"] + ["4"] * (case.method != "band" and not case.endless)
    return dice.maybe(0.15, (dice.choice(heights),), when=not case.tight)


def _delivery(dice, case):
    if case.source != "stream":
        return "fed" if case.endless else "buffer"
    ways = ["buffer", "file", "one way", "one way" if case.warp or case.is_jpeg else "fed"]
    return "one way" if case.upright else dice.choice(ways)


def _views(dice, case):
    """For each frame, the arguments of `net.warp.crop`, or None to leave the view as it is."""
    width, height = case.frame_size
    angles = [0] if case.upright else [0, 30, -100]
    views = [
        (*(dice.uniform(2, side) for side in (width, height) * 2), dice.choice(angles))
        for _ in range(case.frames)
    ]
    return [dice.maybe(0.5, view, when=case.warp) for view in views]


# These are drawn in order, so each may look at the earlier ones. Each function takes the dice and
# the case so far. A name that is a field of Options is passed to `compile`.
DRAWS = {
    "source": lambda d, c: d.choice([None] * 4 + ["stream"] * 6 + ["endless"]),
    # The next four force what seldom happens by chance.
    # A tight case has wide layers and the smallest arena, so that the planner needs tiles.
    "tight": lambda d, c: not c.endless and d.random() < 0.15,
    # A weighty case has a layer with many weights and the smallest arena, so that it needs strips.
    "weighty": lambda d, c: not (c.endless or c.tight) and d.random() < 0.05,
    # In a ragged case, no layer reads the input's last row.
    "ragged": lambda d, c: d.random() < 0.3,
    # An upright warp reads a stream from top to bottom, so it need not keep earlier rows.
    "upright": lambda d, c: c.source == "stream" and d.random() < 0.25,
    # The model.
    "layers": lambda d, c: draw_layers(d, c.tight, c.ragged, c.weighty),
    "size": lambda d, c: draw_size(d, c.layers, c.tight, c.ragged),
    "channels": lambda d, c: d.choice([1, 1, 3]),
    "input_layout": lambda d, c: d.maybe(0.3, "NCHW", when=not c.endless) or "NHWC",
    "input_type": lambda d, c: d.maybe(0.3, "uint8", "float32") or "int8",
    "head": lambda d, c: d.choice(CLASS_HEADS + MAP_HEADS * (0 if c.endless else 3)),
    "classes": lambda d, c: d.randint(2, 4),
    "output_type": lambda d, c: d.maybe(0.3, "uint8", "float32") or "int8",
    "input_size": lambda d, c: d.maybe(
        0.35, "{}x{}".format(*draw_size(d, c.layers, c.tight, c.ragged)), when=c.head != "dense"
    ),
    "memory": lambda d, c: d.maybe(0.4, "ring", "variable", when=not (c.input_size or c.endless)),
    "recurrence": lambda d, c: d.maybe(
        0.25, "fused", "fused", "gru", "rnn", when=not (c.input_size or c.endless or c.tight)
    ),
    "chain": lambda d, c: d.maybe(0.4, "add", "table", "add and table"),
    # The camera.
    "has_camera": lambda d, c: d.slips() if c.endless else d.random() < 0.8,
    "warp": lambda d, c: d.maybe(1 if c.upright else 0.2, True, when=c.has_camera),
    "format": _format,
    "is_jpeg": lambda d, c: c.format == "jpeg",
    "keeps_rows": lambda d, c: bool(c.warp) and not c.is_jpeg,
    "frame_size": _frame_size,
    "camera": lambda d, c: c.format and "{}:{}x{}".format(c.format, *c.frame_size),
    "crop": lambda d, c: d.maybe(0.3, d.box(*c.frame_size, least=4), when=c.camera),
    "rotate": lambda d, c: d.maybe(0.3, "90", "180", "270", when=c.camera and not c.upright),
    "flip": lambda d, c: d.maybe(
        0.3, "horizontal", "vertical", "both", when=c.camera and not c.upright
    ),
    "framing": lambda d, c: d.maybe(0.6, "fit", "stretch", when=c.camera),
    "scaler": lambda d, c: d.maybe(0.6, "nearest", "area", when=c.camera and not c.warp),
    "border": _border,
    "contrast": lambda d, c: d.maybe(0.6, *_CONTRASTS, when=c.camera),
    "yuv_range": lambda d, c: d.maybe(0.5, "video", when=c.format in _YUV),
    "thermal_range": lambda d, c: d.maybe(1, (20, 40), (100, 3000), when=c.format in THERMAL),
    "pixel_range": lambda d, c: d.maybe(0.3, (0, 1), (-1, 1), when=c.camera),
    "mean": lambda d, c: _per_channel(d, c, 0.2, 0.6),
    "std": lambda d, c: _per_channel(d, c, 0.4, 0.9),
    "channel_order": lambda d, c: d.maybe(0.4, "bgr", when=c.camera),
    "warp_rows": lambda d, c: d.maybe(0.7, 0, d.randint(1, c.frame_size[1]), when=c.keeps_rows),
    "warp_layout": lambda d, c: d.maybe(0.4, "banks", when=c.keeps_rows),
    "warp_cache": lambda d, c: d.maybe(0.5, 1, 3, 16, when=c.keeps_rows and not c.upright),
    # The outputs.
    "quantization": _quantization,
    "recipe": lambda d, c: Recipe(*(getattr(c, field.name) for field in fields(Recipe))),
    "output_tensor": _output_tensor,
    "labels": lambda d, c: d.maybe(0.5, list("abcd")[: c.classes], when=not c.output_tensor),
    "tap": lambda d, c: _layers_to_keep(d, c, 0.3),
    "by_rows": lambda d, c: _layers_to_keep(d, c, 0.35, *["output0"] * 4),
    "region": lambda d, c: d.maybe(
        0.4, d.box(*c.wanted_size), when=not c.endless and (c.gives_maps or d.slips())
    ),
    # The target. At so slow a clock, even these small layers must be split into several calls.
    "board": lambda d, c: replace(load_board(d.choice(_BOARDS)), clock_mhz=d.choice([1, 125])),
    "kernels": lambda d, c: d.maybe(0.6, "viper", "viper", "viper", "native"),
    "weights": lambda d, c: "file" if c.weighty else d.maybe(0.7, "file", "mapped"),
    "name": lambda d, c: d.maybe(0.3, "door", "é" * d.randint(1, 60)),
    "version": lambda d, c: d.maybe(0.3, "1.2", "2027-01-02 rc 1"),
    # The plan.
    "method": _method,
    "priority": lambda d, c: d.maybe(0.4, "latency", "ram"),
    "rings": _rings,
    "call_ms": lambda d, c: d.maybe(0.4, 2, 10),
    "cores": lambda d, c: d.maybe(
        0.7, 2, when=(c.board.cores > 1 and c.kernels != "viper" and not c.weighty)
    ),
    # A number here is how many bytes to allow beyond the least that works.
    "pieces": lambda d, c: d.maybe(0.3, 0, 0, d.randrange(500), when=not c.weighty),
    "arena": lambda d, c: 0 if c.tight or c.weighty else d.maybe(0.25, "min", 0, d.randrange(2000)),
    "ram": lambda d, c: d.maybe(0.2, "min", 0, d.randrange(3000), when=c.arena is None),
    # The program on the board.
    "frames": lambda d, c: 3,
    "delivery": _delivery,
    "steps": lambda d, c: d.random() < 0.3,
    "takes_rows": lambda d, c: c.endless or (bool(c.by_rows) and d.random() < 0.7),
    "views": _views,
    "store": lambda d, c: d.maybe(
        1, "bytearray", "file", when=c.keeps_rows and c.delivery == "one way" and not c.upright
    ),
}

# Each entry has words from an error message, and when to expect it. Any other error fails.
REFUSALS = {
    "--warp cannot read": lambda c: (
        c.keeps_rows and c.format not in _GRAY_OR_RGB + _YUV * (c.channels == 1)
    ),
    "--region would change nothing": lambda c: (
        c.region and not (c.gives_maps or c.tap or c.by_rows not in (None, ("output0",)))
    ),
    "no native back end": lambda c: c.kernels == "native" and c.board.name == "unix",
    "--source stream": lambda c: c.endless and c.camera,
}


def refusals_due(case):
    return [words for words, is_due in REFUSALS.items() if is_due(case)]
