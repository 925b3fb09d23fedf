"""What the fake cameras look at: the files frame0, frame1, ... The program ends with the last."""

import os

_shown = 0


def next_frame():
    global _shown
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
