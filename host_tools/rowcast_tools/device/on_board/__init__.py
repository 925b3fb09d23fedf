"""Scripts that the host sends to MicroPython as text. Nothing imports them."""
