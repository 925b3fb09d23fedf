"""Saves each photo in which an Arducam Mega sees a person. It needs Core Electronics' `camera.py`.

rowcast compile person.tflite --labels labels.txt --board pico --camera arducam-mega-jpeg:qvga
"""

import os

from camera import Camera
from machine import SPI, Pin

import rowcast
from rowcast.sources import SpiFifo

net = rowcast.load("person.rcb")
spi = SPI(0, baudrate=8_000_000, sck=Pin(18), mosi=Pin(19), miso=Pin(16))
select = Pin(17, Pin.OUT, value=1)
Camera.startup_routine_3MP = Camera.capture_jpg  # the driver's own calls a method that it lacks
camera = Camera(spi, select)
camera.WHITE_BALANCE_WAIT_TIME_MS = float("-inf")  # or it stops capturing after six days
camera.current_resolution_setting = 1 if camera.camera_idx in ("3MP", "5MP") else 3  # 320x240
fifo, room = SpiFifo(spi, select), memoryview(bytearray(40_000))
number = 0

while True:
    camera.capture_jpg()
    photo = room[: fifo.begin(camera.received_length).readinto(room)]
    try:
        net.run(photo)
    except rowcast.Error as error:  # cameras do send cut and damaged frames
        print(error)
        continue
    label, score = net.top()
    print(label, score)
    if label == "person":
        while f"visitor{number}.jpg" in os.listdir():
            number += 1
        with open(f"visitor{number}.jpg", "wb") as file:
            file.write(photo)
