"""Presents what the commands return to people: as text, as tables and as a web page.

The text reports import commands only for their types, so that `rowcast --help` stays quick.
"""
