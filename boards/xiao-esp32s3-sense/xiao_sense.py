"""Classifies frames on a XIAO ESP32S3 Sense with micropython-camera-API's firmware.

rowcast compile person.tflite --board xiao-esp32s3-sense --camera esp32-rgb565:qqvga
"""

from camera import Camera, FrameSize, PixelFormat

import rowcast

net = rowcast.load("person.rcb")
camera = Camera(
    data_pins=[15, 17, 18, 16, 14, 12, 11, 48],
    vsync_pin=38,
    href_pin=47,
    sda_pin=40,
    scl_pin=39,
    pclk_pin=13,
    xclk_pin=10,
    powerdown_pin=-1,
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
