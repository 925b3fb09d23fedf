"""Turns a plan into a bundle's bytes, and reads a bundle back."""
