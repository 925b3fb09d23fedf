"""Reads a model, from a file or from Python, into one int8 graph."""
