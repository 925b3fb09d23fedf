"""Decides the order of every row and the place of every buffer."""

from .plan import Call, CodeBlock, Errand, Move, Pair, Part, Placement, Plan, Read, Rules, Segment
from .planner import Planner
from .routes import Route, routes_of

__all__ = [
    "Call", "CodeBlock", "Errand", "Move", "Pair", "Part", "Placement", "Plan", "Planner", "Read",
    "Route", "Rules", "Segment", "routes_of",
]  # fmt: skip
