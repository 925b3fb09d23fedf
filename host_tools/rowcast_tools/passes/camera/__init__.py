"""Puts a camera's conversion, scaling and normalisation in front of a model."""
