"""What the fake cameras look at: the files frame0, frame1, ... The program ends with the last.

The file `camera` gives those frames' format and size, which the program must have asked for.
"""

import os

_shown = 0


def setting(name):
    with open(name) as file:
        return file.read()


def next_frame(format_name, width, height):
    global _shown
    asked = f"{format_name}:{width}x{height}"
    assert asked == setting("camera"), f"the camera is set to {asked}"
    name = f"frame{_shown}"
    if name not in os.listdir():
        raise SystemExit
    _shown += 1
    with open(name, "rb") as file:
        return file.read()


def fill(buffer, data):
    assert len(buffer) == len(data)
    for index, value in enumerate(data):
        buffer[index] = value
