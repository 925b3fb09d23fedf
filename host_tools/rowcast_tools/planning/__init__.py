"""Decides the order of every row and the place of every buffer."""

from .plan import Plan, Read, Segment
from .planner import Planner

__all__ = ["Plan", "Planner", "Read", "Segment"]
