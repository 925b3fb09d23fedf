"""Classifies frames on an ESP32 with a camera, and each hour fetches its bundle from a web server.

rowcast deploy person.tflite --camera esp32-rgb565:qqvga --version 1.0 --main updating.py
"""

import time

import network
import requests
from camera import Camera, FrameSize, PixelFormat

import rowcast
from rowcast import update
from rowcast.identity import identity_of

PATH, URL = "person.rcb", "http://192.168.1.10:8000/person.rcb"


def is_new(name, version):
    return version != identity_of(PATH)[1]


def fetch_update(net):
    """Returns the network to go on with, which is the old one if anything fails."""
    try:
        response = requests.get(URL, timeout=10)
        try:
            print("installed", update.install(response, PATH, net, accept=is_new))
        finally:
            response.close()
    except (OSError, rowcast.Error) as error:
        print("no update:", error)
    net.close()
    return rowcast.load(PATH)


net = rowcast.load(PATH)
camera = Camera(pixel_format=PixelFormat.RGB565, frame_size=FrameSize.QQVGA)
wifi = network.WLAN(network.STA_IF)
wifi.active(True)
wifi.connect("NETWORK", "PASSWORD")
due = 0

while True:
    camera.capture()  # This frame is stale.
    frame = camera.capture()
    if frame is not None:
        net.run(frame)
        print(*net.top())
    camera.free_buffer()
    if wifi.isconnected() and time.time() >= due:
        due = time.time() + 3600
        net = fetch_update(net)
