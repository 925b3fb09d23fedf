"""JPEG frames of every kind, and what Pillow makes of them."""

import io
import re
import struct

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


def scene(width, height, seed=0):
    """Like a photo, it has smooth colours, sharp edges and some grain."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (3, 4, 3), np.uint8)
    picture = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
    for _ in range(4):
        centre, colour = rng.uniform(0, (width, height)), rng.integers(0, 256, 3)
        ImageDraw.Draw(picture).circle(tuple(centre), min(width, height) / 6, tuple(colour))
    grain = ndimage.gaussian_filter(rng.normal(0, 16, (height, width, 1)), 0.7)
    return Image.fromarray((np.asarray(picture) + grain).clip(0, 255).astype(np.uint8))


def encoded(picture, subsampling="4:2:2", **options):
    file = io.BytesIO()
    if subsampling == "gray":
        picture.convert("L").save(file, "JPEG", **options)
    else:
        picture.save(file, "JPEG", subsampling=subsampling, **options)
    return file.getvalue()


def by_pillow(frame, channels):
    """Grey is the frame's own luma."""
    picture = Image.open(io.BytesIO(frame))
    picture.draft("L" if channels == 1 else "RGB", None)
    return np.atleast_3d(picture.convert("L" if channels == 1 else "RGB")).astype(int)


def without_tables(frame):
    """As in Motion JPEG."""
    return frame[: frame.index(b"\xff\xc4")] + frame[frame.index(b"\xff\xda") :]


def with_samplings(width, height, luma, chroma):
    """Pillow writes few samplings, so this relabels the blocks of a grey frame."""
    tiles = -(-width // (8 * (luma >> 4))) * -(-height // (8 * (luma & 15)))
    blocks = tiles * sum((each >> 4) * (each & 15) for each in (luma, chroma, chroma))
    noise = np.random.default_rng(0).integers(100, 156, (8, 8 * blocks), np.uint8)
    frame = encoded(Image.fromarray(noise), "gray")
    parts = bytes((3, 1, luma, 0, 2, chroma, 0, 3, chroma, 0))
    header = b"\xff\xc0\x00\x11\x08" + struct.pack(">HH", height, width) + parts
    scan = b"\xff\xda\x00\x0c\x03\x01\x00\x02\x00\x03\x00\x00\x3f\x00"
    frame = re.sub(rb"(?s)\xff\xc0.{11}", lambda _: header, frame, count=1)
    return re.sub(rb"(?s)\xff\xda.{8}", lambda _: scan, frame, count=1)


def every_kind(width, height):
    picture = scene(width, height)
    wide_steps = [[2 + 5 * index for index in range(64)]] * 2
    thumbnail = b"Exif\0\0" + encoded(scene(8, 8))
    usual = encoded(picture)
    return [
        encoded(picture, "gray", quality=60),
        encoded(picture, "4:4:4", quality=100),
        encoded(picture, "4:2:2", quality=5, optimize=True),
        encoded(picture, "4:2:0", quality=95, optimize=True, restart_marker_blocks=1),
        encoded(picture, "4:2:0", restart_marker_rows=1, comment="a comment"),
        encoded(picture, qtables=wide_steps),
        usual[:2] + b"\xff\xe1" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + usual[2:],
        without_tables(usual)[:-2] + b"\x55" + bytes(700) + b"\xff\xff\xd9",
        *(
            with_samplings(width, height, *each)
            for each in ((0x12, 0x11), (0x22, 0x12), (0x12,) * 2)
        ),
    ]
