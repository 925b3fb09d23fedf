"""Builds int8 graph nodes for the layers that all model formats share."""
