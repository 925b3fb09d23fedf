"""Measures Rowcast itself, for `rowcast benchmark`. `run.py` calls a module for each part."""
