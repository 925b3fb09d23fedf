"""Classifies frames from an Arducam Mega, with Core Electronics' `camera.py` on the board.

    rowcast compile person.tflite --board pico --camera arducam-mega-yuv:qvga --source stream

The frame stays in the camera, and the Pico holds only the rows that it is scaling.
"""

from camera import Camera
from machine import SPI, Pin

import rowcast
from rowcast.sources import SpiFifo

net = rowcast.load("person.rcb")
spi = SPI(0, baudrate=8_000_000, sck=Pin(18), mosi=Pin(19), miso=Pin(16))
select = Pin(17, Pin.OUT, value=1)
camera = Camera(spi, select)
camera.resolution = "320x240"
camera.set_pixel_format(camera.CAM_IMAGE_PIX_FMT_YUV)
fifo = SpiFifo(spi, select, net.frame_bytes)

while True:
    camera.capture_jpg()  # despite its name, in the format that was set
    try:
        net.run(fifo.begin(camera.received_length))
    except rowcast.Error as error:  # the camera sometimes reports a wild length
        print(error)
        continue
    print(*net.top())
