"""Classifies frames on an AI-Thinker ESP32-CAM with micropython-camera-API's firmware.

rowcast compile person.tflite --board esp32-cam --camera esp32-rgb565:qqvga
"""

from camera import Camera, FrameSize, PixelFormat

import rowcast

net = rowcast.load("person.rcb")
camera = Camera(
    data_pins=[5, 18, 19, 21, 36, 39, 34, 35],
    vsync_pin=25,
    href_pin=23,
    sda_pin=26,
    scl_pin=27,
    pclk_pin=22,
    xclk_pin=0,
    powerdown_pin=32,
    reset_pin=-1,
    pixel_format=PixelFormat.RGB565,
    frame_size=FrameSize.QQVGA,
)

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
