"""Classifies frames from an OV7670, with Chris-F5's rp2040 PIO driver on the board.

    rowcast compile person.tflite --board pico --camera ov7670-rgb565:qqvga

The sensor cannot wait for the network, so a whole frame must fit in RAM beside it.
"""

from machine import I2C, Pin
from ov7670_wrapper import OV7670_WRAPPER_SIZE_DIV4, OV7670Wrapper

import rowcast

net = rowcast.load("person.rcb")
frame = bytearray(net.frame_bytes)
camera = OV7670Wrapper(
    i2c_bus=I2C(0, freq=100_000, scl=Pin(21), sda=Pin(20)),
    data_pin_base=0,
    pclk_pin_no=8,
    mclk_pin_no=9,
    href_pin_no=12,
    vsync_pin_no=13,
    reset_pin_no=14,
    shutdown_pin_no=15,
)
camera.wrapper_configure_rgb()
camera.wrapper_configure_base()
width, height = camera.wrapper_configure_size(OV7670_WRAPPER_SIZE_DIV4)
# The driver fills whatever buffer it is given, so nothing else would notice a wrong size.
if 2 * width * height != len(frame):
    raise SystemExit(f"the size in --camera must be {width}x{height}")

while True:
    camera.capture(frame)
    net.run(frame)
    print(*net.top())
