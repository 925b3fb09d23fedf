"""Finds recurrent layers that a float network spells out step by step, and makes each one layer.

Exporters order and split a cell's ops in many ways, so no pattern of ops is matched. A cell's
weights are measured by running it, and it is taken only if the layer then gives its results.
"""

from .sequences import rolled

__all__ = ["rolled"]
