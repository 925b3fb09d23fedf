"""What native code uses in place of some of the subset's operators and helpers."""

from __future__ import annotations

from typing import Any

from rowcast.kernels import memory, scaling

from ...targets.isa.base import Isa
from ...targets.isa.operators import wrap
from ...targets.isa.xtensa import Xtensa
from ..expansion.builder import Builder, generator
from ..expansion.tree import Expression, Operation, Variable


def intrinsic(name: str, *operands: Expression) -> Operation:
    """An expression that stands for one named instruction of the instruction set."""
    return Operation(name, operands)


def held(code: Builder, constant: int) -> Variable:
    """A constant that stays in a register, rather than being built at each use."""
    return code.variable(intrinsic("held", wrap(constant)))


def nearby(code: Builder, value: Expression) -> Variable:
    """A copy that may have a register for a while, though its original lives on the stack."""
    return code.assign(Variable("nearby"), intrinsic("mov", value))


def replacements_for(isa: Isa) -> dict[object, Any]:
    @generator
    def floor_divide(code: Builder, dividend: Expression, divisor: Expression) -> Expression:
        if isinstance(divisor, int) and not divisor & divisor - 1:
            return dividend >> divisor.bit_length() - 1
        # For a negative x, x // d is ~(~x // d).
        sign: Expression = code.settle(dividend >> 31)
        if isa.has("divide"):
            return intrinsic("divide", dividend ^ sign, divisor) ^ sign
        return _long_division(code, dividend ^ sign, divisor) ^ sign

    @generator
    def clamp(code: Builder, value: Expression, lowest: Expression, highest: Expression) -> Any:
        if isa.has("least"):
            return intrinsic("least", intrinsic("most", value, lowest), highest)
        if (lowest, highest) == (0, 255) and isa.has("to_byte"):
            return intrinsic("to_byte", value)
        if lowest != 0 or not isinstance(highest, int):
            return NotImplemented
        result = code.variable(value)
        with code.when(Operation(">u", (result, highest))):
            code.assign(result, (result ^ -1) >> 31 & highest)
        return result

    @generator
    def clamp_low_byte(
        code: Builder, value: Expression, lowest: Expression, highest: Expression
    ) -> Any:
        if (lowest, highest) != (0, 255) or isa.has("least") or isa.has("to_byte"):
            return NotImplemented
        result = code.variable(value)
        with code.when(Operation(">u", (result, 255))):
            code.assign(result, (result ^ -1) >> 31)
        return result

    def unsigned_shift(value: Expression, shift: Expression) -> Any:
        return intrinsic(">>>", value, shift) if isa.has(">>>i") else NotImplemented

    def is_beyond(value: Expression, limit: Expression) -> Any:
        lacks_test = isinstance(isa, Xtensa) and not isa.has("if>=u")
        return NotImplemented if lacks_test else Operation(">=u", (value, limit))

    return {
        "NATIVE": True,
        "SLOW_MULTIPLY": not (isa.has("high") or isa.has("long_product")),
        "//": floor_divide,
        scaling.clamp: clamp,
        scaling.clamp_low_byte: clamp_low_byte,
        scaling.unsigned_shift: unsigned_shift,
        memory.nearby: generator(lambda code, value: nearby(code, value)),
        scaling.is_beyond: is_beyond,
        scaling.multiply_high: lambda left, right: intrinsic("high", left, right),
    }


def _long_division(code: Builder, dividend: Expression, divisor: Expression) -> Variable:
    """Divides bit by bit. That is quick for short quotients, and most here fit a byte."""
    rest, part, bit, quotient = map(code.variable, (dividend, divisor, 1, 0))
    half = code.settle(rest >> 1)
    with code.when(Operation("<=", (part, half))), code.repeat("<=", part, half):
        code.assign(part, part << 1)
        code.assign(bit, bit << 1)
    with code.repeat("!=", bit, 0):
        with code.when(Operation(">=", (rest, part))):
            code.assign(rest, rest - part)
            code.assign(quotient, quotient + bit)
        code.assign(part, part >> 1)
        code.assign(bit, bit >> 1)
    return quotient
