"""Classifies frames on an ESP32 whose firmware has the micropython-camera-API `camera` module.

rowcast compile person.tflite --board esp32 --camera esp32-rgb565:qqvga
"""

from camera import Camera, FrameSize, PixelFormat

import rowcast

net = rowcast.load("person.rcb")
# A generic firmware also needs the pins here.
camera = Camera(pixel_format=PixelFormat.RGB565, frame_size=FrameSize.QQVGA)

while True:
    # The driver took the waiting frame when its buffer was last freed, so that one is stale.
    camera.capture()
    frame = camera.capture()
    if frame is None:
        print("no frame")
        continue
    try:
        net.run(frame)
    except rowcast.Error as error:  # a JPEG frame may be cut or damaged
        print(error)
        continue
    finally:
        camera.free_buffer()  # `frame` is a view of that buffer, and is now dead
    print(*net.top())
