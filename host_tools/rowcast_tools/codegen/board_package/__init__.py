"""Builds the board package into .mpy files, and models the heap that they take."""
