"""Multiply-accumulate tiles: the one part of a kernel that differs between instruction sets.

Each is a frozen dataclass. It writes its own code, packs weights to suit, and estimates its cost.
"""
