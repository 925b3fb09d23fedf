"""Runs a board's real machine code on the host, and counts its cycles."""
