"""Finds faces, then cuts each out upright and finds its landmarks. Both networks share an arena.

SAME="--camera rgb565be:160x120 --arena 104000"
rowcast compile blazeface.tflite -o faces.rcb --decode blazeface --ram 125K $SAME
rowcast compile landmarks.tflite -o marks.rcb --decode landmarks --warp --ram 160K $SAME
"""

import math

import rowcast

arena = bytearray(104_000)
frame = bytearray(160 * 120 * 2)
finder = rowcast.load("faces.rcb", arena=arena)
marker = rowcast.load("marks.rcb", arena=arena)

with open("frame.raw", "rb") as camera:  # Your camera's driver goes here.
    camera.readinto(frame)

finder.run(frame)
for face in finder.objects():
    (x0, y0), (x1, y1) = face.points[:2]  # the eyes
    tilt = math.degrees(math.atan2(y1 - y0, x1 - x0))
    marker.warp.crop(face.x, face.y, 1.5 * (face.right - face.left), angle=tilt)
    marker.run(frame)
    for mesh in marker.objects():
        print("face", face.score, "at", face.x, face.y, "with", len(mesh.points), "landmarks")
        print("nose", mesh.points[1], "chin", mesh.points[152])
