"""A small model, and the changed files that tests swap in while it is loaded."""

import io

import numpy as np
from PIL import Image

from rowcast import layout
from rowcast.bundle import Bundle
from rowcast_tools.bundle.container import join_sections
from support.oracle import Oracle
from support.random_layers import conv, dense, depthwise, image
from support.random_models import inputs_for

MODEL = dense(depthwise(conv(image(8, 10, 1), 24)).mean(1, 2), 3).to_bytes()
TENSOR, OTHER = inputs_for(MODEL, 1)[0], inputs_for(MODEL, 2)[0]
EXPECTED = Oracle(MODEL).run(TENSOR).outputs[0].ravel().tolist()
IN_USE = "the arena is in use"


def with_one_weight_changed(data, position):
    """Returns a valid bundle with one other weight, as further training would give."""
    bundle = Bundle(data)
    sections = {index: bytearray(bundle.section(index)) for index in range(layout.SECTIONS)}
    sections[layout.SECTION_WEIGHTS][position] ^= 1
    return join_sections({index: bytes(section) for index, section in sections.items()})


def jpeg(**options):
    file = io.BytesIO()
    Image.fromarray(np.uint8(TENSOR[0, ..., 0])).save(file, "JPEG", **options)
    return file.getvalue()
