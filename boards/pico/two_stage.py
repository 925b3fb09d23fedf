"""Finds objects in a frame, cuts each out with the warp, and names it, all in one arena.

    rowcast compile finder.tflite --camera gray:160x120 --scaler area
    rowcast compile reader.tflite --camera gray:160x120 --warp --labels digits.txt

`rowcast demo --two-stage` runs this file in the emulator.
"""

import rowcast
from rowcast.detections import boxes

ANCHORS = [[(14, 14)]]


class TwoStages:
    def __init__(self, finder_path, reader_path, arena_bytes, **settings):
        """`arena_bytes` is the larger of the two bundles'."""
        arena = bytearray(arena_bytes)
        self.finder = rowcast.load(finder_path, arena, **settings)
        self.reader = rowcast.load(reader_path, arena, **settings)

    def read(self, frame):
        """Each object's label and score, with where it is."""
        self.finder.run(frame)
        # The reader will overwrite the finder's outputs, so all boxes are taken first.
        for found in boxes(self.finder, "yolov5", ANCHORS, threshold=0.35, overlap=0.3):
            side = max(found.right - found.left, found.bottom - found.top)
            self.reader.warp.crop(found.x, found.y, side)
            self.reader.run(frame)
            label, score = self.reader.top()
            yield label, score, found

    def close(self):
        self.finder.close()
        self.reader.close()
