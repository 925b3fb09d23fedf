"""Presents what the commands return to people: as text, as tables and as a web page."""
