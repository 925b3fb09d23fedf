"""Classifies frames on an OpenMV camera.

rowcast compile person.tflite --board openmv-h7 --camera openmv-rgb565:qqvga
"""

import sensor

import rowcast

net = rowcast.load("person.rcb")
sensor.reset()
sensor.set_pixformat(sensor.RGB565)
sensor.set_framesize(sensor.QQVGA)
sensor.skip_frames(time=2000)  # the exposure settles

while True:
    # The image is borrowed until the next snapshot, and is read where it lies.
    image = sensor.snapshot()
    net.run(image.bytearray())
    print(*net.top())
