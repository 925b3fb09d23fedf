"""Prints each word that an I2S microphone, such as an INMP441, hears.

rowcast compile okay_nabu.tflite -o wake.rcb --board pico --microphone microwakeword
"""

from machine import I2S, Pin

import rowcast

net = rowcast.load("wake.rcb")
# Tie the microphone's L/R pin to ground, and choose pins that are free on your board.
# On a Pico, `ws` must be the pin after `sck`.
microphone = I2S(
    0,
    sck=Pin(16),
    ws=Pin(17),
    sd=Pin(18),
    mode=I2S.RX,
    bits=32,
    format=I2S.MONO,
    rate=16_000,
    ibuf=16_000,  # It holds an eighth of a second, so no sound is lost while the network runs.
)
net.listener.set(bits=32, gain=4)
chunk = bytearray(1920)

while True:
    word = net.listener.push(chunk, microphone.readinto(chunk))
    if word:
        print(word)
