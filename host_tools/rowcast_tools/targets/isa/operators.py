"""Facts about the 32-bit operators that kernels and instruction sets have in common."""

COMMUTATIVE = frozenset("+*&|^")
# Each comparison and its opposite. A "u" makes a comparison unsigned.
NEGATED = {"==": "!=", "<": ">=", ">": "<=", "<u": ">=u", ">u": "<=u"}
NEGATED |= {opposite: name for name, opposite in NEGATED.items()}
# The comparison that gives the same answer once the operands have changed places.
MIRRORED = {name: name.translate(str.maketrans("<>", "><")) for name in NEGATED}


def wrap(value: int) -> int:
    """The signed number that a 32-bit register would hold."""
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)
