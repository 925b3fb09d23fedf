"""The innermost multiply-accumulate loops: the one part of a kernel that depends on the core.

Each is a frozen dataclass. It writes its own code, packs weights to suit, and estimates its cost.
"""
