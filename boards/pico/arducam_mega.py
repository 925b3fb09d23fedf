"""Classifies frames from an Arducam Mega, with Core Electronics' `camera.py` on the board.

    rowcast compile person.tflite --board pico --camera arducam-mega-yuv:qvga --source stream

The frame stays in the camera, and the Pico holds only the rows that it is scaling.
"""

from camera import Camera
from machine import SPI, Pin

import rowcast
from rowcast.sources import SpiFifo


class Mega(Camera):
    def startup_routine_3MP(self):
        # The driver's own routine saves this warm-up frame, with a method that it lacks.
        self.capture_jpg()


net = rowcast.load("person.rcb")
spi = SPI(0, baudrate=8_000_000, sck=Pin(18), mosi=Pin(19), miso=Pin(16))
select = Pin(17, Pin.OUT, value=1)
camera = Mega(spi, select)
# The constructor has waited. Left on, this check would skip every capture after six days.
camera.WHITE_BALANCE_WAIT_TIME_MS = float("-inf")
# Setting `resolution` fails for square sizes. Megas newer than the driver number sizes differently.
size, newer_size = Camera.RESOLUTION_320X240, 3
camera.current_resolution_setting = size if camera.camera_idx in ("3MP", "5MP") else newer_size
camera.set_pixel_format(camera.CAM_IMAGE_PIX_FMT_YUV)
fifo = SpiFifo(spi, select, net.frame_bytes)

while True:
    camera.capture_jpg()  # despite its name, in the format that was set
    try:
        net.run(fifo.begin(camera.received_length))
    except rowcast.Error as error:  # the camera may give a wild length or a damaged JPEG
        print(error)
        continue
    print(*net.top())
