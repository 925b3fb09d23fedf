"""Runs the stages in order, and searches for the plan that suits a budget."""
