"""Classifies frames from an MLX90640 thermal camera, with michael-sulyak's `mlx90640.py`.

    rowcast compile person.tflite --board pico --camera mlx90640 --thermal-range 15,40

That driver imports `typing`, so the board needs a stub of that module too.
"""

from array import array

from machine import I2C, Pin
from mlx90640 import MLX90640

import rowcast

net = rowcast.load("person.rcb")
camera = MLX90640(I2C(1, freq=400_000, scl=Pin(7), sda=Pin(6)))
frame = array("f", bytearray(net.frame_bytes))  # in degrees Celsius

while True:
    # Each call reads the half of the pixels that the camera has just measured.
    camera.get_frame(frame)
    camera.get_frame(frame)
    net.run(frame)
    print(*net.top())
