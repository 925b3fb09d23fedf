"""The one table of TFLite operators. Each has one reader, for int8 and float files alike.

docs/reference/operators.md is generated from this table.
"""

from . import axes, moves, per_value, recurrent, state, windows

OPERATORS = {
    **axes.OPERATORS,
    **moves.OPERATORS,
    **per_value.OPERATORS,
    **recurrent.OPERATORS,
    **state.OPERATORS,
    **windows.OPERATORS,
}
